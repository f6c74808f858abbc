#pragma once

// A server as a supervised process, with one message on each line of its input and output.

#include <functional>
#include <memory>
#include <string>

#include "tools/mcp/transport.hpp"
#include "tools/strays.hpp"

namespace perdure {

// Starts the server. Throws an Error if its settings cannot be filled in.
[[nodiscard]] std::shared_ptr<McpTransport> stdio_transport(const McpSite& site);

// The lock that is held from a process's first call for `session` until it is gone.
[[nodiscard]] std::string server_lock(const std::string& session, const std::string& server);

// Knows the processes of this store's servers whose supervisors were killed.
[[nodiscard]] IsMarker orphaned_server(const std::string& lock_file);

// Kills those, on the pool.
[[nodiscard]] Handle kill_orphaned_servers(const McpSite& site, std::function<void()> done);

}  // namespace perdure
