#pragma once

// Each owner asks the MCP servers for their tools once, and the list then holds still.

#include "runtime/loop/decide.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// For the servers that this owner has not asked yet.
[[nodiscard]] std::vector<Action> listings_due(const Session& session);

// A Stopped if the server could not tell, or its tools do not go with the agent's others.
[[nodiscard]] Event event_after(const Session& session, const std::string& server, Listing listing);

// `problem`, and how a person gives the server its login.
[[nodiscard]] std::string with_login_advice(const Session& session, const std::string& server,
                                            const std::string& problem);

}  // namespace perdure
