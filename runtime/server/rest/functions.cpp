#include "runtime/server/rest/functions.hpp"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "support/duration.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {

Tool tool_of(const FunctionFields& function) {
  constexpr std::array effects = {Effect::none, Effect::idempotent, Effect::once};
  Tool tool{.name = function.name, .description = function.description, .kind = ToolKind::function};
  tool.effect = effects.at(static_cast<std::size_t>(function.effect));
  tool.key = function.key;
  tool.approval = function.approval;
  tool.checks_itself = function.check;
  tool.reviewed = function.review;
  tool.timeout = std::llround(function.timeout * 1000);
  tool.approval_deadline = duration_in(function.approval_deadline).value_or(0);
  if (tool.approval_deadline == 0 && !function.approval_deadline.is_null()) {
    throw bad_input(fmt::format("the approval_deadline of {} must be above zero, and {}",
                                function.name, duration_form));
  }
  return with_parameters(std::move(tool),
                         function.parameters.empty() ? Json() : Json(function.parameters));
}

Caller caller_with(const Functions& functions) {
  Caller caller;
  for (const FunctionFields& function : functions.tools) {
    caller.tools.push_back(tool_of(function));
  }
  if (functions.answer) {
    if (const Refusal refusal = check_schema(*functions.answer)) {
      throw bad_input("the answer's type has no usable JSON Schema: " + *refusal);
    }
    caller.answer_schema = serialize(*functions.answer);
    caller.reviews_answer = true;
  }
  return caller;
}

}  // namespace perdure
