#pragma once

// Steps that run without the model: which item or undo is next, and when a step or a rollback is
// over. Each item, attempt and undo is a call, which calls.hpp carries on. The functions are pure,
// and none takes longer for a longer list, except as a step begins and ends.

#include <optional>
#include <string>
#include <vector>

#include "runtime/loop/decide.hpp"
#include "state/session.hpp"

namespace perdure {

// Completes a step whose items have all ended, or in a rollback makes the next undo. No limit of
// the session holds these back.
[[nodiscard]] Decision close_steps(const Session& session);

// Begins a ready step, or calls, skips or fails one of its items.
[[nodiscard]] Decision advance_steps(const Session& session);

// Whether an item has failed for good or is in doubt. Only a person can move that on.
[[nodiscard]] bool has_stuck_steps(const Session& session);

// For a rollback that has no call open, and no undo that it can make.
[[nodiscard]] Stopped end_of_rollback(const Session& session);

// Saves the result if the step asks for that, and marks it as done.
[[nodiscard]] std::vector<Event> completion(const Step& step, const std::string& result);

// The first variable that the step cannot begin without, and `variables` lacks.
[[nodiscard]] std::optional<std::string> lacking_variable(const Step& step,
                                                          const Variables& variables);

}  // namespace perdure
