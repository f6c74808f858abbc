#pragma once

// A server that is reached by a URL. The transport is for the loop's thread.

#include <memory>

#include "tools/mcp/transport.hpp"

namespace perdure {

// Streamable HTTP. Throws an Error if the server's settings cannot be filled in.
[[nodiscard]] std::shared_ptr<McpTransport> http_transport(const McpSite& site);

}  // namespace perdure
