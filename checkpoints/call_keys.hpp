#pragma once

// Finds an outside program's call by its key, in a time that does not grow with the session. Any
// thread may do so, and sees what is committed.

#include <optional>
#include <string>

#include "checkpoints/reader.hpp"

namespace perdure {

struct KeyedCall {
  ProgramCalled proposal;
  // As a person has settled it, if its outcome was unknown. Nothing while it is open, and for a
  // call that was open where a fork left its parent.
  std::optional<CallFinished> result;
  bool is_released = false;  // It did not act, and its key is free for another call.
};

// Folds an event that concerns the call into it.
void note_event(KeyedCall& call, const Event& event);

// The latest call that the log has under `key`.
[[nodiscard]] std::optional<KeyedCall> find_keyed_call(const Log& log, const std::string& family,
                                                       const std::string& key);

}  // namespace perdure
