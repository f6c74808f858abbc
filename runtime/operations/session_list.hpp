#pragma once

// A short row for each session. Neither function writes, or waits for an owner.

#include "runtime/operations/place.hpp"
#include "runtime/operations/report_parts.hpp"

namespace perdure {

// Those that last started or stopped come first. A damaged session is listed as such, and a
// subagent only by its parent. The work is that of the page, however large the store is, and only
// the last page is short of its limit.
[[nodiscard]] Json list_sessions(const Place& place, const Page& page = {});

// The session's own subagents, without theirs.
[[nodiscard]] Json list_children(const Log& log);

}  // namespace perdure
