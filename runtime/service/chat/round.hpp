#pragma once

// A round is what a session does for one request of a chat client. It begins at the request's
// Exchanged event, or at the stop from which a person's decision lets the session go on. It ends at
// the next stop that needs the client or a person. A crash does not end it.
//
// A round is read from the log alone, so every server gives the same, and one that has ended stays
// as it is. These functions only read the store, and throw what that does.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/service/chat/bookmark.hpp"
#include "runtime/service/chat/outcome.hpp"
#include "runtime/service/decisions.hpp"

namespace perdure {

struct Round {
  enum class State {
    open,
    finished,  // With an outcome, decisions to make, or both.
    failed,    // Or it has stopped at a limit.
    cancelled,
    overtaken,  // Another request came before it had stopped.
  };

  Bookmark start;
  std::optional<Bookmark> previous;  // The round before, if one request's exchange has both.
  Milliseconds began_at = 0;
  Exchanged exchange;
  std::string agent;
  std::string instructions;
  std::vector<Tool> client_tools;
  bool is_live = false;  // Its text may be shown as it is written: no rule cuts or checks it.

  State state = State::open;
  bool has_begun = false;  // For a round after a stop: the session has been set going since.
  Seq read_to = 0;         // The last event that was read, and so its stop if it has ended.
  Milliseconds ended_at = 0;
  std::vector<std::string> remarks;  // What the model has said beside its calls.
  Seq last_calls = 0;                // Its latest reply with calls.
  bool is_asking = false;            // The model has been asked since that reply.
  std::set<std::size_t> rewritten;   // The messages for which it was asked more than once.
  ChatOutcome outcome;               // Its usage is that of this round.
  std::vector<update::DecisionNeeded> pending;  // A question of its own is the outcome instead.
  std::string failure;
};

[[nodiscard]] Round read_round(const Log& log, Seq start);

// Adds what has happened since an open round was read.
void read_on(const Log& log, Round& round);

// That round, or a later one if it ended in a failure or a wait for approval, and the session has
// gone on from there without another request.
[[nodiscard]] Round current_round(const Log& log, Seq start);

}  // namespace perdure
