#pragma once

// Calls a tool of an MCP server, on the event loop's thread, and makes its result one of ours. A
// failure is a result, with secrets taken out.

#include <functional>
#include <memory>

#include "support/json.hpp"
#include "support/secrets.hpp"
#include "tools/mcp/connection.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// String by string, so that it stays JSON.
[[nodiscard]] Json redacted(const Secrets& secrets, const Json& value);

// One attempt of a call. Dropping the handle cancels it.
[[nodiscard]] Handle call_mcp_tool(std::shared_ptr<McpConnection> connection, const Tool& tool,
                                   const Invocation& invocation,
                                   std::function<void(ToolResult)> done);

}  // namespace perdure
