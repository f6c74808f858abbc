#pragma once

// What a stored session is, for those who do not own it, and what it keeps little of, read again
// from its log. These block on the store, and any thread may use them.

#include <functional>
#include <string>
#include <vector>

#include "checkpoints/journal.hpp"
#include "checkpoints/reader.hpp"

namespace perdure {

// Without its messages. Turn 0 is the state before the first request, or without a model the first
// call.
[[nodiscard]] Session state_after_turn(const Log& log, int turn);

struct Member {
  std::string id;
  Session session;
};

// The subagents whose calls are open, and theirs, each as current_state() gives it.
[[nodiscard]] std::vector<Member> open_descendants(const Log& log, const Session& session);

// Visits each call that succeeded or was settled as having happened. A
// settled one has the effect `once`.
void for_each_success(const Log& log, const std::function<void(const Call&)>& visit);

// The log of a session that exists, or for a fork that is not stored yet, its part of its parent's.
[[nodiscard]] Log stored_past(const Journal& journal);

}  // namespace perdure
