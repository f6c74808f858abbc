#pragma once

#include "state/agent.hpp"

namespace perdure {

// The values for the scopes of an agent and its subagents: those `given` by a user, or else by the
// agent file. Throws bad input if one is lacking, or makes no scope.
[[nodiscard]] Variables scope_values_for(const Agent& agent, const Variables& given);

}  // namespace perdure
