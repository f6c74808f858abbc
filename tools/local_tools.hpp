#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/http.hpp"
#include "support/secrets.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// An attempt that begins no later than this keeps its whole timeout, and a takeover waits that much
// more.
inline constexpr Milliseconds deadline_slack = 250;

// Where a session's tools run. All paths are absolute.
struct ToolSite {
  std::string workspace;
  std::string scripts;                 // The directory that a Command's script is relative to.
  std::string lock_file;               // For the locks that show a call's processes to be alive.
  std::string store;                   // File tools neither read nor write below this directory.
  std::vector<std::string> read_only;  // The agent's own files, which file tools do not write.
  Secrets secrets;
  std::vector<McpServer> servers;
  bool operator==(const ToolSite&) const = default;
};

// Runs command, HTTP, workspace and MCP tools on this machine. It connects to a server when that is
// first needed, and dropping it ends the servers that it started.
[[nodiscard]] std::unique_ptr<ToolRunner> local_tools(EventLoop& loop, HttpClient& http,
                                                      ToolSite site);

}  // namespace perdure
