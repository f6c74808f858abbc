#pragma once

#include "runtime/server/rest/routes.hpp"
#include "runtime/service/chat/history.hpp"

namespace perdure {

// Answers a Chat Completions request with what came of it at `place`, whole or as a stream, once
// that session has stopped.
void send_completion(const ApiCall& call, ChatExchange chat);

}  // namespace perdure
