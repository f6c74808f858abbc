#pragma once

#include "state/session.hpp"
#include "support/json.hpp"

namespace perdure {

// What the session and its subagents would run and contact, and what they lack for that on this
// machine.
[[nodiscard]] Json review_agent(const Agent& agent, const std::string& workspace,
                                const Variables& scope_values = {});

}  // namespace perdure
