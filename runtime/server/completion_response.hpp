#pragma once

#include "runtime/operations/chat_history.hpp"
#include "runtime/server/api.hpp"

namespace perdure {

// Answers a Chat Completions request with what came of it at `place`, whole or as a stream, once
// that session has stopped.
void send_completion(const ApiCall& call, ChatPlace place);

}  // namespace perdure
