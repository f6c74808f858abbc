#pragma once

// Timers and signals: what lets a stopped session go on without a person.
//
// A timer is a moment by the wall clock, fixed when the event that sets it is recorded. If a later
// event shows that the clock was set back to before that, apply() starts the timer again. So it
// never has more than its whole length left, and a clock that was wrong for a while does not make
// it fire early afterwards.
//
// Only a root session keeps signals. Its subagents take theirs from it.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/calls.hpp"

namespace perdure {

struct Session;

// The session goes on though no person has asked for that, as for a timer or a signal; and so does
// the paused subagent of `call`, if any. Unlike Resumed, it gives no failure another try and renews
// no limit.
struct Woken {
  static constexpr std::string_view type = "woken";
  std::string call;
  bool operator==(const Woken&) const = default;
};

// A call's timer has run out. A delay is then over, a wait has expired, and a call that is past its
// deadline is interrupted if it runs, and never starts again.
struct TimeUp {
  static constexpr std::string_view type = "time_up";
  std::string call;
  bool deadline = false;  // Otherwise it is the end of its present wait.
  bool operator==(const TimeUp&) const = default;
};

// It changes nothing but by its time, which starts timers again.
struct ClockSetBack {
  static constexpr std::string_view type = "clock_set_back";
  bool operator==(const ClockSetBack&) const = default;
};

struct Signalled {
  static constexpr std::string_view type = "signalled";
  std::string name;
  std::string value;  // JSON.
  std::string id;     // From the sender's key, if any. No two signals of one name have the same.
  Milliseconds sent_at = 0;
  bool operator==(const Signalled&) const = default;
};

// The oldest free signal of that name goes to a call of the session, or of a subagent under `call`.
struct SignalTaken {
  static constexpr std::string_view type = "signal_taken";
  std::string call;
  std::string name;
  std::string taker;  // The subagent's call.
  bool operator==(const SignalTaken&) const = default;
};

// One that a subagent has taken stays until that has surely stored it, so a crash loses none.
struct KeptSignal {
  std::string name;
  std::string value;
  Milliseconds sent_at = 0;
  std::string call;  // These two are as in SignalTaken, and empty while it is free.
  std::string taker;
  Seq taken_at = 0;
  bool operator==(const KeptSignal&) const = default;
};

struct Signals {
  std::vector<KeptSignal> kept;  // In the order sent.
  bool operator==(const Signals&) const = default;
};

// The clock may go back by this much before anything is done about it.
inline constexpr Milliseconds clock_slack = 1000;

inline constexpr std::size_t max_kept_signals = 1000;
inline constexpr std::size_t max_signal_bytes = std::size_t{1} << 20U;
inline constexpr std::size_t max_kept_signal_bytes = std::size_t{16} << 20U;

// For apply(), on a call that has just been proposed. See StepCalled.
void set_timers(const Session& session, Call& call, Milliseconds delay, Milliseconds deadline);

// Whether it is a call of `sleep` or `wait_for_event`.
[[nodiscard]] bool is_wait(const Session& session, const Call& call);

// The earlier of its timers. A check that is under way is never cut short, so it has none then.
[[nodiscard]] std::optional<Milliseconds> due_time(const Call& call);

// When a session that sleeps or waits goes on by itself.
[[nodiscard]] std::optional<Milliseconds> wake_time(const Session& session);

// The names that its calls and subagents wait for, each once.
[[nodiscard]] std::vector<std::string> awaited_events(const Session& session);

// The oldest of that name that nobody has taken.
[[nodiscard]] const KeptSignal* free_signal(const Session& session, std::string_view name);

// Whether it has stopped to wait for an event that has come since.
[[nodiscard]] bool has_awaited_signal(const Session& session);

// Whether the clock is well before the start of one of its timers. Any new event mends that.
[[nodiscard]] bool is_ahead_of_clock(const Session& session, Milliseconds now);

// Whether it has stopped, and a timer or a signal lets it go on.
[[nodiscard]] bool is_due(const Session& session, Milliseconds now);

}  // namespace perdure
