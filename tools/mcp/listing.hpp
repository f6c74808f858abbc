#pragma once

// A server's list of tools, fetched on the loop's thread. It waits out a shortage of descriptors.

#include <functional>
#include <memory>

#include "tools/mcp/connection.hpp"

namespace perdure {

// Asks for every page of the server's tools. A failure holds no secret.
[[nodiscard]] Handle list_mcp_tools(std::shared_ptr<McpConnection> connection,
                                    std::function<void(Listing)> done);

}  // namespace perdure
