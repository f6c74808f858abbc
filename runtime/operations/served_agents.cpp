#include "runtime/operations/served_agents.hpp"

#include <filesystem>
#include <map>
#include <utility>

#include "runtime/operations/scripts.hpp"
#include "runtime/operations/starting.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Each session brings its own variables, and any value will do to find the paths.
std::vector<std::string> paths_in(const std::string& file) {
  for (Variables known;;) {
    try {
      return original_paths(read_definition({.agent_file = file}, known).agent);
    } catch (const MissingVariable& lacking) {
      assign(known, {{lacking.name(), R"("1")"}});
    } catch (const Error& error) {
      log_debug(error.what());
      return {fs::weakly_canonical(fs::absolute(file))};
    }
  }
}

fs::file_time_type written_at(const std::string& path) {
  std::error_code absent;
  return fs::last_write_time(path, absent);
}

}  // namespace

std::function<std::vector<std::string>()> files_of_agents(std::vector<std::string> agent_files) {
  return [files = std::move(agent_files),
          known = std::map<std::string, fs::file_time_type>()]() mutable {
    bool changed = known.empty();
    for (auto& [path, time] : known) {
      const fs::file_time_type now = written_at(path);
      changed = std::exchange(time, now) != now || changed;
    }
    for (const std::string& file : changed ? files : std::vector<std::string>()) {
      for (const std::string& path : paths_in(file)) {
        known.try_emplace(path, written_at(path));
      }
    }
    std::vector<std::string> paths;
    paths.reserve(known.size());
    for (const auto& [path, time] : known) {
      paths.push_back(path);
    }
    return paths;
  };
}

}  // namespace perdure
