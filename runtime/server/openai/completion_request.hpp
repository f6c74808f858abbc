#pragma once

// Reads a Chat Completions request that fits its route's schema. It stores nothing.

#include <optional>

#include "runtime/server/rest/routes.hpp"
#include "runtime/service/chat/identity.hpp"

namespace perdure {

// What the request brings to the agent that is its `model`.
struct ChatRequest {
  ChatSender sender;
  ChatHistory history;
  bool is_side_request = false;
};

// What Responses can say, and Chat Completions cannot.
struct ChatContext {
  std::string field = "messages";   // What an error calls the history.
  std::optional<Bookmark> follows;  // See ChatHistory.
  std::optional<Bookmark> clue;     // See ChatSender.
};

// The headers are those of `call`. It reads the agent's files, and so blocks. Throws bad input.
[[nodiscard]] ChatRequest read_chat_request(const ApiCall& call, const Json& body,
                                            ChatContext context = {});

}  // namespace perdure
