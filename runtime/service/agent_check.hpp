#pragma once

#include "runtime/sessions/input.hpp"
#include "support/json.hpp"

namespace perdure {

// Reads an agent file, asks each of its models one short question with the agent's tools on offer,
// and has each MCP server list its tools. It runs no tool and stores nothing.
// Reports [{what, ok, detail}].
[[nodiscard]] Json check_agent(const Input& input);

}  // namespace perdure
