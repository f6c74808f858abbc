#pragma once

// What running a call on this machine and investigating one have in common.

#include <functional>
#include <memory>

#include "support/os/process.hpp"
#include "tools/mcp/connection.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// The loop, the pool and the client outlive it.
struct LocalCall {
  EventLoop* loop = nullptr;
  Pool* pool = nullptr;
  HttpClient* http = nullptr;
  std::shared_ptr<const ToolSite> site;
  Tool tool;
  Invocation invocation;
  std::shared_ptr<McpConnection> connection;  // For an MCP tool, if the site has its server.
};

// How often to look at a lock or a process that something waits for.
inline constexpr Milliseconds look_interval = 20;

// Whoever holds this may act for the call: this process, a job on its pool, or the supervisor of an
// attempt. Empty if another has it. Throws a Shortage unless there are descriptors to act with.
[[nodiscard]] Descriptor try_call_lock(const LocalCall& call);

// As ToolRunner::run and ToolRunner::investigate.
[[nodiscard]] Handle attempt_call(LocalCall call, std::function<void(ToolResult)> done);
[[nodiscard]] Handle investigate_call(LocalCall call, std::function<void(Finding)> done);

}  // namespace perdure
