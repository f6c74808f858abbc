#pragma once

// A short row for each session. Neither function writes, or waits for an owner.

#include "runtime/service/views/report_parts.hpp"
#include "runtime/sessions/open_store.hpp"

namespace perdure {

// Those that last started or stopped come first. A damaged session is listed as such, and a
// subagent only by its parent. The work is that of the page, however large the store is, and only
// the last page is short of its limit.
[[nodiscard]] Json list_sessions(const OpenStore& storage, const Page& page = {});

// The session's own subagents, without theirs.
[[nodiscard]] Json list_children(const Log& log);

}  // namespace perdure
