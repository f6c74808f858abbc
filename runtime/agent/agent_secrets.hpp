#pragma once

// Finds the values of an agent's secrets, which a session stores only by name. It reads the
// environment and the files that name MCP servers, so it may block.

#include <string>
#include <vector>

#include "state/definition/agent.hpp"
#include "support/secrets.hpp"

namespace perdure {

// What a value holds besides references, and the scheme of an Authorization header before one.
[[nodiscard]] std::string literal_part(const std::string& text);

// The variables with a password that is hidden only in some places, until the agent file says more.
[[nodiscard]] std::vector<std::string> plain_passwords(const Secrets& secrets);
[[nodiscard]] std::string describe_plain_password(const std::string& name);

// Once for each variable in a process.
void warn_of_plain_passwords(const Secrets& secrets);

// The values that this machine has for the agent's secret names.
[[nodiscard]] Secrets secrets_of(const Agent& agent);

}  // namespace perdure
