#pragma once

// Steps that run without the model.

#include <string>
#include <vector>

#include "runtime/loop/decide.hpp"

namespace perdure {

// Calls the tool of one ready step, or completes one that a person has settled.
[[nodiscard]] Decision advance_steps(const Session& session);

// Whether the call of a step has failed or is in doubt. Only a person can move that on.
[[nodiscard]] bool has_stuck_steps(const Session& session);

// Saves the result if the step asks for that, and marks it as done.
[[nodiscard]] std::vector<Event> completion(const Step& step, const std::string& result);

// The first variable that the step's arguments use and `variables` lacks.
[[nodiscard]] std::optional<std::string> lacking_variable(const Step& step,
                                                          const Variables& variables);

}  // namespace perdure
