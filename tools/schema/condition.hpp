#pragma once

// Conditions: a value and JSON Schema keywords. The functions are pure and take bounded time.
//
// In JSON Schema, `maximum` holds of anything that is no number. A guard cannot work like that, so
// here a keyword demands the type that it is about. Text that spells a value of that type is read
// as one, and any other value is a fault: the condition neither holds nor fails.

#include <string_view>

#include "state/definition/condition.hpp"
#include "state/definition/tool.hpp"
#include "state/definition/variables.hpp"
#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

// Takes an object with `value` and the keywords. Throws bad input for a value without a
// placeholder, and for a keyword that is unknown or cannot be applied.
[[nodiscard]] Condition condition_from(const Json& written);

struct Evaluation {
  bool holds = false;
  Refusal fault;  // If it is set, `holds` says nothing.
};

[[nodiscard]] Evaluation evaluate(const Condition& condition, const Variables& variables,
                                  const Variables& local = {});

// Evaluates a tool's `approval_if`, whose placeholders name the call's arguments and nothing else.
[[nodiscard]] Evaluation evaluate_approval(const Tool& tool, std::string_view arguments);

// Refuses an `approval_if` that names what is not among the tool's parameters, if it lists those.
[[nodiscard]] Refusal check_approval(const Tool& tool);

}  // namespace perdure
