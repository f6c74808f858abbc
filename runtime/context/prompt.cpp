#include "runtime/context/prompt.hpp"

#include <algorithm>

#include "runtime/context/tally.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void add_input(Prompt& prompt, std::string_view text) {
  if (text.empty()) {
    return;
  }
  if (prompt.exchanges.back().reply != nullptr) {
    prompt.exchanges.emplace_back();
  }
  std::string& input = prompt.exchanges.back().input;
  input.append(input.empty() ? "" : "\n\n").append(text);
}

void add_reply(Prompt& prompt, const ModelReplied& reply, int turn) {
  if (reply.calls.empty() && trim(reply.text).empty()) {
    return;  // Providers reject an empty message.
  }
  if (prompt.exchanges.back().reply != nullptr) {
    prompt.exchanges.emplace_back();
  }
  Exchange& exchange = prompt.exchanges.back();
  exchange.reply = &reply;
  exchange.turn = turn;
  exchange.results.resize(reply.calls.size());
}

// Results are logged as they end, but shown in the order of their calls.
void add_result(Prompt& prompt, const CallFinished& result) {
  Exchange& exchange = prompt.exchanges.back();
  PERDURE_CHECK(exchange.reply != nullptr);
  const std::vector<ProposedCall>& calls = exchange.reply->calls;
  const auto call = std::ranges::find(calls, result.call, &ProposedCall::id);
  PERDURE_CHECK(call != calls.end());
  exchange.results[call - calls.begin()] = &result;
}

}  // namespace

Prompt build_prompt(const Session& session) {
  const Window& window = session.context.window;
  Prompt prompt{.agent = &session.config.agent,
                .role = session.config.role,
                .exchanges = {{window.gathered.knowledge}}};
  prompt.window = budget_of(session, {}).window;
  prompt.exchanges.reserve(window.messages.size() / 2 + 1);
  auto insert = window.inserts.begin();
  const auto add_inserts_up_to = [&](Seq seq) {
    for (; insert != window.inserts.end() && insert->at <= seq; ++insert) {
      add_input(prompt, insert->text);
    }
  };
  for (const Message& message : window.messages) {
    add_inserts_up_to(message.seq);
    if (const auto* added = std::get_if<MessageAdded>(&message.body)) {
      add_input(prompt, added->text);
      for (const Image& image : added->images) {
        prompt.exchanges.back().images.push_back(&image);
      }
      if (message.seq == session.conversation.first_user_message) {
        prompt.lasting = prompt.exchanges.front().input.size();
        add_input(prompt, window.gathered.notes);
      }
    } else if (const auto* reply = std::get_if<ModelReplied>(&message.body)) {
      add_reply(prompt, *reply, message.turn);
    } else {
      add_result(prompt, std::get<CallFinished>(message.body));
    }
    prompt.exchanges.back().checksum += message.checksum;
  }
  add_inserts_up_to(UINT64_MAX);
  for (const Exchange& exchange : prompt.exchanges) {
    PERDURE_CHECK(std::ranges::count(exchange.results, nullptr) == 0);
  }
  return prompt;
}

}  // namespace perdure
