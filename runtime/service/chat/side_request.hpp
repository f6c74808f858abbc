#pragma once

// Chat front ends send requests of their own beside a person's: for a title, for tags, for
// questions to suggest. These quote the chat, so an agent would carry out its orders a second time.
// A side request therefore goes straight to the agent's model, with the role and none of the
// agent's tools, and only its usage is stored. The agent's limits hold for it as for a session
// of one turn.

#include <functional>
#include <string>
#include <variant>

#include "runtime/host/host.hpp"
#include "runtime/service/chat/history.hpp"
#include "runtime/service/chat/outcome.hpp"

namespace perdure {

// By the wording that well-known front ends have unless someone has changed it.
[[nodiscard]] bool reads_as_side_request(const ChatHistory& history);

struct SideRequest {
  Agent agent;  // With what the client adds, and no other tool.
  std::string role;
  std::string text;
  Secrets secrets;
  std::string user;
};

// It reads the agent's files, and so blocks. Throws bad input.
[[nodiscard]] SideRequest side_request_of(const Requester& who, const ChatHistory& history);

// Calls `done` once, on the host's loop, with an answer or calls for the client, or with why the
// agent's models gave none. Dropping the handle cancels it. Throws bad input if a key is not set.
using SideOutcome = std::variant<ChatOutcome, std::string>;
[[nodiscard]] Handle ask_aside(Host& host, SideRequest request,
                               std::function<void(SideOutcome)> done);

}  // namespace perdure
