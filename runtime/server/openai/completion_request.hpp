#pragma once

// Reads a Chat Completions request that fits its route's schema. It stores nothing.

#include "runtime/server/rest/routes.hpp"
#include "runtime/service/chat/identity.hpp"

namespace perdure {

[[nodiscard]] ChatSender sender_of(const ApiCall& call);

// What the request brings to the agent that is its `model`. Throws bad input.
[[nodiscard]] ChatHistory history_in(const ApiCall& call);

}  // namespace perdure
