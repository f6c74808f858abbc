#pragma once

// The packer's folds: which turns leave the prompt, when that pays, and what takes their place.
// Only the packer includes this. The functions are pure, and return events for the caller to
// record.

#include <cstddef>
#include <optional>
#include <string>

#include "runtime/context/policy.hpp"

namespace perdure {

// In tokens. Role, knowledge and history have about 1:2:3 of the budget, and lend what is unused.
struct Shares {
  // After what always stays: the role, the task, the pins, the input and its notes.
  std::size_t free = 0;
  std::size_t knowledge = 0;
  std::size_t history = 0;  // With the input, so that one long message does not change it.
};

// Everything about the next request. It points into the session that it was made from.
struct Packing {
  const Session& session;
  ContextSettings settings;
  Budget budget;
  Tally tally;
  Shares shares;
  Selection selection;
};

// See tally_of() for `unanswered_may_go`.
[[nodiscard]] Packing packing_of(const Session& session, bool unanswered_may_go = false);

// `size - taken`, or 0, as std::sub_sat does in C++26.
[[nodiscard]] inline std::size_t sub_sat(std::size_t size, std::size_t taken) {
  return size > taken ? size - taken : 0;
}

[[nodiscard]] std::size_t pin_tokens(const Session& session);

// How many of the oldest turns the policy lets go. The latest stays while its results are unread.
[[nodiscard]] std::size_t released_turns(const Packing& p);

// How many of the oldest turns the summary covers.
[[nodiscard]] std::size_t summarized_turns(const Packing& p);

// Whether a turn stays until a summary has it, instead of leaving an extract meanwhile.
[[nodiscard]] bool summarizes_first(const Packing& p);

// Whether the oldest `count` turns, which have to go for the request to fit, wait for a summary.
[[nodiscard]] bool summarizes_to_fit(const Packing& p, std::size_t count);

// Of all that no summary has yet, up to the end of the oldest `count` turns that are shown.
[[nodiscard]] SummaryBegan begin_summary(const Packing& p, std::size_t count, std::string reason);

// Folds the oldest `count` turns, and writes the knowledge zone anew in the room that is left.
[[nodiscard]] Folded gather(const Packing& p, std::size_t count, std::string reason);

// A fold or the start of a summary, if one is due or pays.
[[nodiscard]] std::optional<Event> fold_by_choice(const Packing& p);

}  // namespace perdure
