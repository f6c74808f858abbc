#include "tools/strays.hpp"

#include <charconv>
#include <filesystem>
#include <fstream>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "support/os/files.hpp"
#include "support/os/kernel.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

bool is_marked(pid_t process, const IsMarker& marker) {
  std::ifstream environment(fmt::format("/proc/{}/environ", process));
  if (!environment) {
    throw_if_shortage("cannot look for processes");
  }
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (marker(entry)) {
      return true;
    }
  }
  return false;
}

std::vector<pid_t> marked_processes(const IsMarker& marker) {
  std::vector<pid_t> found;
  std::error_code failure;
  const std::filesystem::directory_iterator processes("/proc", failure);
  if (failure) {
    throw_system_failure("cannot look for processes", failure.value());
  }
  for (const auto& entry : processes) {
    const std::string name = entry.path().filename();
    pid_t process = 0;
    std::from_chars(name.data(), name.data() + name.size(), process);
    if (process > 0 && process != getpid() && is_marked(process, marker)) {
      found.push_back(process);
    }
  }
  return found;
}

}  // namespace

bool has_strays(const IsMarker& marker) { return !marked_processes(marker).empty(); }

void kill_strays(const IsMarker& marker) {
  for (const pid_t process : marked_processes(marker)) {
    kill_stranger(process, [&] { return is_marked(process, marker); });
  }
}

}  // namespace perdure
