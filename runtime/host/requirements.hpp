#pragma once

// What a session needs of this machine before it can run. These throw bad input that says what is
// missing.

#include <optional>

#include "runtime/host/host.hpp"
#include "runtime/models/tiktoken.hpp"
#include "tools/site.hpp"

namespace perdure {

// Refuses now what would otherwise fail halfway through the work.
void require_tools(const Host& host, const Agent& agent);
void require_workspace(const Journal& journal);

// Unpacks the session's scripts if it has to. `parent` is for a subagent.
[[nodiscard]] ToolSite site_for(const Host& host, const Journal& journal, const ToolSite* parent);

// A vocabulary is too large to travel with a session, and the estimate is safe without it.
[[nodiscard]] std::optional<Tiktoken> vocabulary_of(const Agent& agent);

}  // namespace perdure
