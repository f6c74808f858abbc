#pragma once

// Skills as the model reads them: first their descriptions, then the instructions of one, and then
// its other files. The functions are pure.

#include <string>

#include "state/definition/agent.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// For the end of the role. Empty if the agent has no skill.
[[nodiscard]] std::string describe_skills(const Agent& agent);

// The instructions, the names of the other files, and how the shell reaches those. The first line
// names the skill's version.
[[nodiscard]] std::string skill_block(const Agent& agent, const Skill& skill);

// That block if `file` is empty, and otherwise the file. It is not redacted.
[[nodiscard]] ToolResult read_skill(const Agent& agent, const std::string& name,
                                    const std::string& file);

}  // namespace perdure
