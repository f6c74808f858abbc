#include "world/workspace_files.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "support/hash.hpp"
#include "support/os/files.hpp"

namespace perdure::sim {

namespace fs = std::filesystem;

Files files_in(const std::string& directory) {
  Files files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, absent)) {
    if (entry.is_regular_file()) {
      files[entry.path().filename()] = read_file(entry.path(), chunk_bytes);
    }
  }
  return files;
}

void write_files(const std::string& directory, const Files& files) {
  fs::create_directories(directory);
  for (const auto& [name, content] : files) {
    std::ofstream(fs::path(directory) / name) << content;
  }
}

bool is_recorded(const std::string& directory, const Manifest& manifest) {
  Files files = files_in(directory);
  files.erase(secret_file);
  return std::ranges::equal(files, manifest, [](const auto& file, const auto& recorded) {
    return file.first == recorded.first &&
           recorded.second.chunks == std::vector{digest(file.second)};
  });
}

}  // namespace perdure::sim
