#pragma once

// Finds the values of an agent's secrets, which a session stores only by name. It reads the
// environment and the files that name MCP servers, so it may block.

#include "state/agent.hpp"
#include "support/secrets.hpp"

namespace perdure {

// The values that this machine has for the agent's secret names.
[[nodiscard]] Secrets secrets_of(const Agent& agent);

}  // namespace perdure
