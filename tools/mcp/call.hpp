#pragma once

// An MCP server's tool, called on the loop's thread. Every failure is a result that holds no
// secret.

#include <functional>
#include <memory>

#include "tools/mcp/connection.hpp"

namespace perdure {

// One attempt of a call. Dropping the handle cancels it.
[[nodiscard]] Handle call_mcp_tool(std::shared_ptr<McpConnection> connection, const Tool& tool,
                                   const Invocation& invocation,
                                   std::function<void(ToolResult)> done);

}  // namespace perdure
