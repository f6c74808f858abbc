#pragma once

// A skill as a session stores it: a folder with a SKILL.md, as the Agent Skills specification has
// it. The folder's files are among the agent's.

#include <string>
#include <string_view>

namespace perdure {

inline constexpr std::string_view skill_tool = "read_skill";

struct Skill {
  std::string name;
  std::string description;
  std::string instructions;  // SKILL.md without its front matter.
  std::string folder;        // What the paths of its files start with, including the last slash.
  std::string version;       // A hash of all of its files.
  bool operator==(const Skill&) const = default;
};

// The environment variable that tells the shell where the skill's folder is on this machine.
[[nodiscard]] std::string folder_variable(const Skill& skill);

}  // namespace perdure
