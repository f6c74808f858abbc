#pragma once

#include "runtime/operations/chat_history.hpp"
#include "runtime/server/api.hpp"

namespace perdure {

// What a Chat Completions request brings to the agent that is its `model`. Throws bad input.
[[nodiscard]] ChatHistory history_in(const ApiCall& call);

}  // namespace perdure
