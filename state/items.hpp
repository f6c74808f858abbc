#pragma once

// Questions about a step's items and undos, for apply(), the loop and the views alike. The state is
// in definition/progress.hpp and work.hpp. The functions are pure.

#include <cstddef>
#include <optional>
#include <string>

#include "state/session.hpp"

namespace perdure {

[[nodiscard]] inline bool has_undo(const Step& step) { return !step.undo.tool.empty(); }

// Whether it has `for_each`, and has begun. Until then it fails or is skipped as one item.
[[nodiscard]] inline bool has_list(const Step& step) {
  return !step.for_each.empty() && step.progress.has_begun;
}

// The item whose turn is next, if any is left. One that has had a setback goes first.
[[nodiscard]] std::optional<Setback> next_item(const Step& step);

// What the item's templates are filled from, before the session's variables.
[[nodiscard]] Variables local_values(const Step& step, std::size_t item);

// As variable_from_output(), but a signal's value keeps its type, as it is known to be JSON.
[[nodiscard]] Variable variable_from_result(std::string name, const Step& step,
                                            const std::string& result);

// Of a step whose items have all ended.
[[nodiscard]] std::string result_of(const Step& step);

// Null if nothing is left to undo.
[[nodiscard]] const Undo* next_undo(const Work& work);

// Whether the call is of a step that has an undo, and so goes forward for that step or undoes it.
[[nodiscard]] bool has_undo(const Session& session, const Call& call);

}  // namespace perdure
