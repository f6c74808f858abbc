#include "runtime/context/skills.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <fmt/format.h>

#include "runtime/context/blocks.hpp"
#include "runtime/context/prompt.hpp"
#include "state/ledger.hpp"
#include "support/image.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Relative to its folder, and without SKILL.md.
std::vector<std::string> other_files(const Agent& agent, const Skill& skill) {
  std::vector<std::string> names;
  for (const AgentFile& file : agent.files) {
    if (file.path.starts_with(skill.folder) &&
        fold_case(file.path.substr(skill.folder.size())) != "skill.md") {
      names.push_back(file.path.substr(skill.folder.size()));
    }
  }
  return names;
}

ToolResult skill_error(const std::string& why) {
  return {.ending = ToolResult::Ending::failed, .output = "Error: " + why};
}

}  // namespace

// Each request carries them, so the descriptions of very many are cut short.
std::string describe_skills(const Agent& agent) {
  constexpr std::size_t most_bytes = 32'000;
  constexpr std::size_t fewest_bytes_each = 100;
  if (agent.skills.empty()) {
    return {};
  }
  std::size_t bytes = 0;
  for (const Skill& skill : agent.skills) {
    bytes += skill.description.size();
  }
  const std::size_t each = bytes <= most_bytes
                               ? most_bytes
                               : std::max(most_bytes / agent.skills.size(), fewest_bytes_each);
  const auto line = [&](const Skill& skill) {
    return fmt::format("- {}: {}", skill.name, brief(skill.description, each));
  };
  return tagged_block(
      "skills",
      fmt::format("When a task fits one of these skills, call {} first, and follow it.",
                  skill_tool),
      join(map_to_vector(agent.skills, line), "\n"));
}

std::string skill_block(const Agent& agent, const Skill& skill) {
  constexpr std::size_t most_listed_bytes = 4000;
  std::vector<std::string> parts = {skill.instructions};
  if (const std::vector<std::string> files = other_files(agent, skill); !files.empty()) {
    parts.push_back(fmt::format("Its files, which {} gives by `file`: {}", skill_tool,
                                brief(join(files, ", "), most_listed_bytes)));
    if (is_built_in(find_tool(agent, "shell"))) {
      parts.back() += fmt::format("\nIn the shell they are under \"${}\".", folder_variable(skill));
    }
  }
  return tagged_block("skill", fmt::format("{}, version {}", skill.name, head(skill.version, 12)),
                      paragraphs(std::move(parts)));
}

ToolResult read_skill(const Agent& agent, const std::string& name, const std::string& file) {
  const Skill* skill = find_skill(agent, name);
  if (skill == nullptr) {
    return skill_error(fmt::format("there is no skill named '{}'{}", brief(name, 100),
                                   did_you_mean(name, map_to_vector(agent.skills, &Skill::name))));
  }
  if (file.empty()) {
    return {.output = skill_block(agent, *skill)};
  }
  // A skill may refer to a file of the skill beside it, but no other file of the agent's is given.
  const std::string path = std::filesystem::path(skill->folder + file).lexically_normal();
  const AgentFile* found = find_file(agent, path);
  const auto holds_it = [&](const Skill& any) {
    return path.starts_with(any.folder) && !path.substr(any.folder.size()).starts_with("../");
  };
  if (found == nullptr || std::ranges::none_of(agent.skills, holds_it)) {
    return skill_error(fmt::format("{} has no file '{}'{}", name, brief(file, 200),
                                   did_you_mean(file, other_files(agent, *skill))));
  }
  const std::string& content = found->content;
  if (image_from(content)) {
    return {.output = content};
  }
  if (content.find('\0') != std::string::npos) {
    return skill_error(fmt::format("{} is not text; it has {} bytes", file, content.size()));
  }
  return {.output = as_typed(content)};
}

}  // namespace perdure
