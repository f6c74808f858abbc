// Runs a target on each file of a folder, in a build without libFuzzer.

#include <cstdint>
#include <exception>
#include <filesystem>

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "target.hpp"

int main(int argc, char** argv) try {
  PERDURE_CHECK(argc == 2 && !std::filesystem::is_empty(argv[1]));
  for (const auto& seed : std::filesystem::directory_iterator(argv[1])) {
    fmt::print(stderr, "{}\n", seed.path().filename().string());
    perdure::fuzz(perdure::read_file(seed.path(), SIZE_MAX));
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
