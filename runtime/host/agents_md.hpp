#pragma once

// The workspace's AGENTS.md, which each run looks at once, as it begins.

#include "checkpoints/journal.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Records the file if it differs from what the session has. It is read as a file tool would read
// it, and one that cannot be is left out with a warning. This blocks, and needs the journal to
// itself.
void note_agents_md(Journal& journal, const ToolSite& site);

}  // namespace perdure
