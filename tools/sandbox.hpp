#pragma once

// The shell's sandbox. Building one walks the whole workspace, so it belongs on the pool.

#include <string>
#include <vector>

#include "support/error.hpp"
#include "tools/site.hpp"

namespace perdure {

// Throws bad input if the tool asks for a sandbox and bubblewrap is not installed.
void require_sandbox(const Tool& tool);

// The start of a command line that runs the rest under bubblewrap. It sees the system's programs
// and the workspace, without the network, and neither the store nor files with the names of
// credentials. What file tools may not write is read-only.
[[nodiscard]] std::vector<std::string> sandbox_words(const ToolSite& site, const Tool& tool);

}  // namespace perdure
