#pragma once

// Runs calls on this machine, and investigates those that were interrupted. It is for the loop's
// thread. A call's failure is its outcome, never an exception.

#include <memory>

#include "support/net/http.hpp"
#include "support/os/pool.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// An attempt that begins no later than this keeps its whole timeout, and a takeover waits that much
// more.
inline constexpr Milliseconds deadline_slack = 250;

// Runs command, HTTP, workspace and MCP tools on this machine. It connects to a server when that is
// first needed, and dropping it ends the servers that it started, without waiting for them. The
// loop, the pool and the client outlive it.
[[nodiscard]] std::unique_ptr<ToolRunner> local_tools(EventLoop& loop, Pool& pool, HttpClient& http,
                                                      ToolSite site);

// Runs the loop until the site's one server has listed its tools, and ends that server. The site
// needs no lock file.
[[nodiscard]] Listing list_tools(EventLoop& loop, Pool& pool, HttpClient& http, ToolSite site);

}  // namespace perdure
