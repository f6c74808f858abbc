#include "runtime/sessions/scripts.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include <fmt/format.h>
#include <unistd.h>

#include "state/ledger.hpp"
#include "support/log.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

fs::path home_of(const Agent& agent) { return fs::path(agent.source).parent_path(); }

std::vector<const AgentFile*> scripts_of(const Agent& agent) {
  const std::vector<const Command*> commands = commands_of(agent);
  const bool has_shell = is_built_in(find_tool(agent, "shell"));
  std::vector<const AgentFile*> scripts;
  for (const AgentFile& file : agent.files) {
    const auto holds = [&](const Skill& skill) { return file.path.starts_with(skill.folder); };
    const auto runs = [&](const Command* command) {
      return command->script && command->words[*command->script] == file.path;
    };
    if (std::ranges::any_of(commands, runs) ||
        (has_shell && std::ranges::any_of(agent.skills, holds))) {
      scripts.push_back(&file);
    }
  }
  return scripts;
}

bool is_in_place(const AgentFile& file, const fs::path& directory) {
  const fs::path path = directory / file.path;
  std::error_code missing;
  return fs::file_size(path, missing) == file.content.size() &&
         access(path.c_str(), file.executable ? R_OK | X_OK : R_OK) == 0 &&
         read_file(path, file.content.size()) == file.content;
}

// Deep enough that a path which starts with ".." stays inside `root`.
fs::path unpack(const std::vector<const AgentFile*>& scripts, const fs::path& root) {
  std::ptrdiff_t depth = 0;
  for (const AgentFile* file : scripts) {
    const fs::path path = file->path;
    depth = std::max(depth, std::count(path.begin(), path.end(), ".."));
  }
  fs::path directory = root;
  for (; depth > 0; --depth) {
    directory /= "_";
  }
  fs::create_directories(directory);
  fs::permissions(root, fs::perms::owner_all);
  for (const AgentFile* file : scripts) {
    if (!is_in_place(*file, directory)) {
      const fs::path path = (directory / file->path).lexically_normal();
      fs::create_directories(path.parent_path());
      replace_file(path, file->executable ? 0700 : 0600,
                   [&](int descriptor) { write_all(descriptor, path, file->content); });
    }
  }
  return directory;
}

}  // namespace

std::string locate_scripts(const Agent& agent, const std::string& unpack_into) {
  const std::vector<const AgentFile*> scripts = scripts_of(agent);
  bool all_in_place = true;
  for (const AgentFile* file : scripts) {
    if (is_in_place(*file, home_of(agent))) {
      continue;
    }
    all_in_place = false;
    if (std::error_code missing; fs::exists(home_of(agent) / file->path, missing)) {
      log_warning(
          fmt::format("{} has changed, and the session runs the copy that it stored; to use "
                      "the new one, resume with the agent file {}",
                      file->path, shell_quote(agent.source)));
    }
  }
  return all_in_place ? home_of(agent) : unpack(scripts, unpack_into);
}

std::vector<std::string> original_paths(const Agent& agent) {
  std::vector<std::string> paths = {agent.source};
  // A folder's time of change shows a skill or a file that was added to it.
  paths.insert(paths.end(), agent.skill_sources.begin(), agent.skill_sources.end());
  for (const Skill& skill : agent.skills) {
    paths.push_back((home_of(agent) / skill.folder).lexically_normal().parent_path());
  }
  for (const AgentFile& file : agent.files) {
    paths.push_back((home_of(agent) / file.path).lexically_normal());
  }
  for (const ModelSettings* model : models_of(agent)) {
    paths.push_back(model->api_key_command.script);
  }
  for (const McpServer& server : agent.servers) {
    paths.push_back(server.source);
  }
  for (const Subagent& subagent : agent.subagents) {
    std::ranges::move(original_paths(subagent.definition.agent), std::back_inserter(paths));
  }
  std::erase(paths, "");
  return paths;
}

}  // namespace perdure
