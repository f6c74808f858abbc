#pragma once

#include <string>
#include <vector>

#include "state/mcp.hpp"
#include "support/secrets.hpp"

namespace perdure {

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

}  // namespace perdure
