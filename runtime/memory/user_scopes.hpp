#pragma once

// Which scopes of notes are one user's: user:NAME and those below it, and each that an agent's
// template with {{user}} gives for that name. Nothing here does I/O.

#include <string>
#include <string_view>
#include <vector>

#include "state/definition/agent.hpp"

namespace perdure {

// Those of the agent and of its subagents that have {{user}}, but for user:{{user}} itself.
[[nodiscard]] std::vector<std::string> user_templates_of(const Agent& agent);

// Any other variable in a template stands for any value.
[[nodiscard]] bool is_scope_of(std::string_view scope, const std::vector<std::string>& templates,
                               const std::string& user);

}  // namespace perdure
