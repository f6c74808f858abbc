#pragma once

// Takes a request of either of OpenAI's protocols from its arrival until its session runs. What
// blocks is done on the pool. A client that leaves is given nothing more, and its session runs on.

#include <functional>
#include <memory>
#include <string>

#include "runtime/server/openai/completion_request.hpp"
#include "runtime/service/chat/exchange.hpp"

namespace perdure {

// One protocol's way to answer. The call's reply keeps it, so its callbacks end when the client
// leaves. Its functions are called on the loop while the client is there, unless they say
// otherwise.
class ChatResponder {
 public:
  virtual ~ChatResponder() = default;

  // On the pool.
  [[nodiscard]] virtual ChatRequest read_request() = 0;
  [[nodiscard]] virtual ChatExchange submit_request(const ChatTarget& target,
                                                    const ChatHistory& history) = 0;

  // Before the session runs, and once the request is durable.
  virtual void prepare(const ChatExchange& chat) = 0;
  virtual void respond(bool is_answered) = 0;

  // In place of those two.
  virtual void respond_aside(const ChatRequest& request, const ChatOutcome& outcome) = 0;
};

void answer_with(ApiCall& call, const std::shared_ptr<ChatResponder>& responder);

// As Jobs::run(), in the line of `session`. The client is sent what `work` throws as a chat's
// error.
void run_chat_job(ApiCall& call, Lane lane, const std::string& session,
                  std::function<Jobs::Then()> work);

}  // namespace perdure
