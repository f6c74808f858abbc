#pragma once

// A final answer that has to follow a JSON Schema. The role says so and the loop checks it, which
// works with every provider, and beside tools.

#include <string>

#include "state/session.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] bool has_answer_schema(const Agent& agent);

// For the end of the role. Empty without a schema.
[[nodiscard]] std::string answer_instructions(const Agent& agent);

// The session's answer; under a schema, without a code fence around it.
[[nodiscard]] std::string final_answer(const Session& session);

// That, or for an agent without a model the result of its last step. Null if there is none yet.
[[nodiscard]] Json answer_of(const Session& session);

[[nodiscard]] Refusal check_answer(const Session& session);

}  // namespace perdure
