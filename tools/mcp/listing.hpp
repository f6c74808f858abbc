#pragma once

#include <functional>
#include <memory>

#include "tools/mcp/connection.hpp"

namespace perdure {

// Asks for every page of the server's tools. A failure holds no secret.
[[nodiscard]] Handle list_mcp_tools(std::shared_ptr<McpConnection> connection,
                                    std::function<void(Listing)> done);

}  // namespace perdure
