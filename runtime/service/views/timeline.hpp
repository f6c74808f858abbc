#pragma once

// A session's log as rows. Only the part that is asked for is read.

#include <cstdint>

#include "checkpoints/reader.hpp"
#include "support/json.hpp"

namespace perdure {

// A short row for each of at most `count` turns after turn `after`: what was said, the size of the
// request, the calls, and what happened to the session before or during it.
[[nodiscard]] Json list_turns(const Log& log, int after, int count);

// The events in `span` and the snapshots among them, with their sizes before compression.
[[nodiscard]] Json list_checkpoints(const Log& log, Span span = {1, UINT64_MAX});

}  // namespace perdure
