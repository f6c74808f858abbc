#pragma once

// Whether a session runs, and why it has stopped.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/time.hpp"

namespace perdure {

// A process took the session over: whatever was running is not, and failures get another try.
struct Resumed {
  static constexpr std::string_view type = "resumed";
  std::string key;  // As for Queued.
  bool operator==(const Resumed&) const = default;
};

// A move wants the session. Whoever runs it lets its calls with effects finish, and lets it go.
struct MoveAsked {
  static constexpr std::string_view type = "move_asked";
  bool operator==(const MoveAsked&) const = default;
};

// The session is in a bundle that is to carry it on, and may not run here.
struct Moved {
  static constexpr std::string_view type = "moved";
  std::string to;      // The URL of the server that is sent the bundle, if one is.
  std::string ticket;  // Under which that server says whether the session has arrived.
  bool operator==(const Moved&) const = default;
};

// Its process was asked to stop, and has let it go in good order. It is still to be run.
struct Released {
  static constexpr std::string_view type = "released";
  bool operator==(const Released&) const = default;
};

// The users' messages that are queued go with it.
struct Cancelled {
  static constexpr std::string_view type = "cancelled";
  std::string key;         // As for Queued.
  std::string decided_by;  // See PastDecision.
  bool undo = false;       // It first runs on, to undo what its steps have done.
  bool operator==(const Cancelled&) const = default;
};

// A session that is stored as `running` and has no owner is shown as `interrupted`.
enum class Status { running, interrupted, waiting, done, failed, cancelled, moved, sleeping };

enum class Limit { none, turns, repeats, tokens, cost, time, subagent };

enum class StopCause {
  none,         // It is done or cancelled, has crashed, or failed with the error in `reason`.
  not_started,  // A fork or an imported transcript, which only a person sets going.
  approval,
  answer,
  subagent,
  in_doubt,     // It has its answer, but the outcome of a call is unknown.
  steps_stuck,  // The call of a step has failed, or its outcome is unknown.
  undone,       // A step has failed, and what the steps had done is undone.
  steps_open,   // The model keeps answering without completing them.
  limit,
  refused,
  bad_answer,  // `reason` says how it breaks the schema.
  cut_off,
  empty_replies,
  program,  // Its program has stopped for a reason of its own.
  outage,   // It sleeps until its model is worth asking again. `reason` is the last failure.
  time,     // Its calls all wait for a time.
  event,
  queued,    // No process has begun to work on it since it was set going.
  released,  // See Released.
};

struct Stopped {
  static constexpr std::string_view type = "stopped";
  Status status = Status::running;
  StopCause cause = StopCause::none;
  std::string reason;  // The text of an error, such as a provider's. No decision depends on it.
  Limit limit = Limit::none;  // The one that resuming renews.
  bool decided = false;       // A person has since decided on a call, its own or a subagent's.
  Milliseconds sleep = 0;     // After an outage: for how long, from the time of this event.
  bool operator==(const Stopped&) const = default;
};

struct Lifecycle {
  // Why it is interrupted, should it be found running without an owner.
  StopCause if_abandoned = StopCause::queued;
  // The stop that a queued message has ended, while nothing else has happened. Withdrawing the
  // message brings it back.
  std::optional<Stopped> before_message;
  Stopped run_state;              // Its status is `running` while it has not stopped.
  bool moved = false;             // It may not run here. `run_state` is kept for where it goes.
  Milliseconds wake_at = 0;       // The end of its latest sleep for an outage.
  Milliseconds outage_since = 0;  // When its models began to be out; 0 once one has replied.
  std::vector<std::string> request_keys;  // Of the latest few requests, to tell a repeat.
  bool is_wanted = false;                 // A move has asked for it since it last went on.
  Moved move;                             // The latest, while it has `moved`.
  bool operator==(const Lifecycle&) const = default;
};

// The stop of a session that is found running without an owner.
[[nodiscard]] inline Stopped abandonment(const Lifecycle& life) {
  return {Status::interrupted, life.if_abandoned};
}

// Whether a person's decision can let it go on, which at a limit only resuming does.
[[nodiscard]] inline bool awaits_decision(const Stopped& run_state) {
  return (run_state.status == Status::waiting && run_state.limit == Limit::none) ||
         (run_state.status == Status::sleeping && run_state.cause != StopCause::outage);
}

}  // namespace perdure
