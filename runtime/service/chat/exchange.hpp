#pragma once

// The operations of a chat, in the order that a front end calls them: choose_session, submit, and
// once the session has been run to a stop, collect. They block, and any thread may call them. Bad
// input is thrown before anything is stored.

#include <string>

#include "runtime/service/chat/identity.hpp"
#include "runtime/service/chat/outcome.hpp"
#include "runtime/service/steering.hpp"

namespace perdure {

struct ChatExchange {
  Accepted accepted;
  Seq seq = 0;               // Of the Exchanged event that records the request.
  bool is_answered = false;  // So there is no stop to wait for.
};

// Gives the target what is new in the history, or a fork of it if the history was edited. Throws an
// `owned` Error if the session is busy with another request.
[[nodiscard]] ChatExchange submit(Requester who, ChatTarget target, const ChatHistory& history);

// What the client is to be sent, of which it has had the text `sent`. Calls are committed as handed
// out, and are in doubt from then on unless the client answers. Throws an `owned` Error if another
// request was given them, and a `failed` one if the reply does not start with `sent`.
[[nodiscard]] ChatOutcome collect(const Requester& who, const std::string& id, Seq exchange,
                                  const std::string& sent = {});

// Whether a request that got no answer from this session could start another, and repeat nothing.
[[nodiscard]] bool is_safe_to_repeat(const Session& session);

}  // namespace perdure
