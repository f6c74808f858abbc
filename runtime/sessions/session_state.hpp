#pragma once

// What a stored session is, for those who do not own it.

#include <string>
#include <vector>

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

}  // namespace perdure
