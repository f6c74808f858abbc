#pragma once

// What a session needs of this machine before it can run. These throw bad input that says what is
// missing.

#include "runtime/host/host.hpp"
#include "tools/site.hpp"

namespace perdure {

// Refuses now what would otherwise fail halfway through the work.
void require_tools(const Host& host, const Agent& agent);
void require_workspace(const Journal& journal);

// Unpacks the session's scripts if it has to. `parent` is for a subagent.
[[nodiscard]] ToolSite site_for(const Host& host, const Journal& journal, const ToolSite* parent);

// A vocabulary is too large to travel with a session, and the estimate is safe without it.
// Null if there is none. The host keeps it.
[[nodiscard]] const Tiktoken* vocabulary_of(Host& host, const Agent& agent);

}  // namespace perdure
