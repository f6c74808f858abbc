#pragma once

// Finds the values of an agent's secrets, which a session stores only by name. It reads the
// environment and the files that name MCP servers, so it may block.

#include <string>

#include "state/definition/agent.hpp"
#include "support/secrets.hpp"

namespace perdure {

// What a value holds besides references, and the scheme of an Authorization header before one.
[[nodiscard]] std::string literal_part(const std::string& text);

// The values that this machine has for the agent's secret names.
[[nodiscard]] Secrets secrets_of(const Agent& agent);

}  // namespace perdure
