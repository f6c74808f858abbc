#pragma once

// The operations of a chat, in the order that a front end calls them: choose_session, submit, and
// once the session has been run to a stop, collect. They block, and any thread may call them. Bad
// input is thrown before anything is stored.

#include <string>

#include "runtime/service/chat/identity.hpp"
#include "runtime/service/chat/round.hpp"
#include "runtime/service/steering.hpp"

namespace perdure {

struct ChatExchange {
  Accepted accepted;
  Seq seq = 0;               // Of the event at which the request's round begins.
  bool is_answered = false;  // So there is no stop to wait for.
};

// Gives the target what is new in the history, or a fork of it if the history was edited. Throws an
// `owned` Error if the session is busy with another request.
[[nodiscard]] ChatExchange submit(Requester who, const ChatTarget& target,
                                  const ChatHistory& history);

// For a client that is sent a whole round: a request that was made before gets the round that now
// stands for it, and sets the session going only if that one has failed.
[[nodiscard]] ChatExchange with_current_round(const Requester& who, ChatExchange chat);

// What the client is to be sent, of which it has had the text `sent`. Calls are committed as handed
// out, and are in doubt from then on unless the client answers. Throws an `owned` Error if another
// request was given them, and a `failed` one if the reply does not start with `sent`.
[[nodiscard]] ChatOutcome collect(const Requester& who, const std::string& id, Seq exchange,
                                  const std::string& sent = {});

// Commits the calls of a round as handed out. Throws an `owned` Error if they were so before,
// unless the client is only reading the round again.
void hand_out_calls(const Requester& who, const Round& round, bool is_rereading);

// Whether a request that got no answer from this session could start another, and repeat nothing.
[[nodiscard]] bool is_safe_to_repeat(const Session& session);

}  // namespace perdure
