#pragma once

// Calls a tool of an MCP server, on the event loop's thread. A failure is a result, with secrets
// taken out.
//
// A server's form ends the attempt as `asked`, and the next attempt brings the answer. A modern
// server takes the call up from a state that the session has stored. A legacy one holds the request
// open. If the server has forgotten the call by then, the attempt is lost, unless repeating it is
// harmless. When a call starts over, a form that is asked again word for word gets its answer.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tools/mcp/connection.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// The requests that servers hold open for an answer, by a name in their continuations. Each is
// cancelled when it is dropped, at the latest after `longest_hold`.
using HeldMcpCalls = std::map<std::string, Handle>;

inline constexpr Milliseconds longest_hold = 600'000;

// One attempt of a call. Dropping the handle cancels it. `held` outlives the handle.
[[nodiscard]] Handle call_mcp_tool(std::shared_ptr<McpConnection> connection, HeldMcpCalls& held,
                                   const Tool& tool, const Invocation& invocation,
                                   std::function<void(ToolResult)> done);

}  // namespace perdure
