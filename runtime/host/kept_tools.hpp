#pragma once

// A session that waits has no processes, with one exception. An MCP server that has asked a
// question may hold the call in its memory, so the session's tools are kept for a while, in case
// the answer comes soon. They go early if the session goes on elsewhere. All of it is for the
// loop's thread.

#include <memory>
#include <string>

#include "runtime/host/run.hpp"

namespace perdure {

// For a session whose stop is committed. Does nothing if too many are kept already.
void keep_tools(Host& host, const Journal& journal, std::shared_ptr<Toolbox> toolbox);

// Hands the session's tools back, if they are still there.
[[nodiscard]] RunOptions with_kept_tools(Host& host, const std::string& session,
                                         RunOptions options);

}  // namespace perdure
