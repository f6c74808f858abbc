#pragma once

// The values of a server's `env` and `headers` stay in the file that has them. The definition gets
// a name for each, under which secrets_of finds it again.

#include <string>
#include <vector>

#include "runtime/agent/mcp_entries.hpp"
#include "state/agent.hpp"
#include "support/secrets.hpp"

namespace perdure {

// What a value holds besides references, and the scheme of an Authorization header before one.
[[nodiscard]] std::string literal_part(const std::string& text);

// Puts names in the place of the values that the agent's servers were read with.
void withhold_values(Agent& agent);

// What `entry` gives now for the names that stand in `server`.
[[nodiscard]] Secrets withheld_values(const McpServer& server, const McpEntry& entry);

}  // namespace perdure
