#pragma once

#include "runtime/server/rest/routes.hpp"
#include "runtime/service/chat/history.hpp"

namespace perdure {

// What a Chat Completions request brings to the agent that is its `model`. Throws bad input.
[[nodiscard]] ChatHistory history_in(const ApiCall& call);

}  // namespace perdure
