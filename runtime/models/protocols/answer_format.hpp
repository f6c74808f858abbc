#pragma once

// An answer's schema as a provider's structured output takes it. What is sent may allow more than
// the original, which the role states and each answer is still checked against. The functions are
// pure. Past requests are rebuilt with them, so their results must not change.

#include "runtime/context/prompt.hpp"
#include "support/json.hpp"

namespace perdure {

// Each is null if the prompt has no schema, or the provider cannot express it.

// The `name`, `schema` and `strict` of Chat Completions and Responses.
[[nodiscard]] Json openai_answer_format(const Prompt& prompt);

// The `format` of `output_config`.
[[nodiscard]] Json anthropic_answer_format(const Prompt& prompt);

}  // namespace perdure
