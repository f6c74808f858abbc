#pragma once

#include "state/session.hpp"
#include "support/json.hpp"

namespace perdure {

// Makes an event the entry that would come next in `session`, so that lines can be moved about. The
// event may give the entry's "seq", "turn" or "time" among its own members.
[[nodiscard]] Json as_next_entry(const Session& session, const Json& event);

}  // namespace perdure
