#pragma once

// Sleeps, waits for events and deadlines: how they begin and end. The functions are pure, and the
// Driver gives them the time.

#include <optional>
#include <string>
#include <vector>

#include "runtime/loop/decide.hpp"

namespace perdure {

// For a proposed call of `sleep` or `wait_for_event` that nobody has denied or cancelled: begins
// its wait, or ends it if its time is up.
[[nodiscard]] Decision advance_wait(const Session& session, const Call& call, bool may_start);

// A user's message ends the model's own wait, as it could not be read before.
[[nodiscard]] Decision end_wait_for_message(const Session& session);

// What happens to the call at `now`, if one of its timers has run out.
[[nodiscard]] std::optional<Event> timer_event(const Call& call, Milliseconds now);

// Why a call ends whose time is up, to follow "Not run: " or "Error: ".
[[nodiscard]] std::string describe_expiry(const Call& call);

// What a stopped subagent tells its parent.
[[nodiscard]] SubagentWaits waits_of(const Session& child);

}  // namespace perdure
