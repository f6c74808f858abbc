// OpenAI's Chat Completions, where a model is an agent.

#include <algorithm>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/server/openai/completion_request.hpp"
#include "runtime/server/openai/completion_response.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

// OpenAI's clients retry by themselves, without a key, and say so in a header. The id starts with
// the request's hash, so that such a retry finds the session that the first attempt began.
std::string unnamed_session(const ApiCall& call, const ChatHistory& history) {
  constexpr Milliseconds longest_retry = 1'800'000;
  if (!call.key.empty()) {
    return new_session_id(call);
  }
  const std::string start = digest(history.input.agent_file + history.request).substr(0, 16) + '-';
  const auto at = [&](Milliseconds time) { return fmt::format("{}{:011x}", start, time); };
  if (const std::string tries = header_value(call.request, "x-stainless-retry-count");
      !tries.empty() && tries != "0") {
    const std::vector<std::string> begun = call.backend.storage.store->sessions(start);
    if (!begun.empty() && begun.back() > at(wall_clock() - longest_retry)) {
      return root_of(begun.back());
    }
  }
  return at(wall_clock()) + random_name(4);
}

void complete(ApiCall& call) {
  const ChatHistory history = history_in(call);
  const std::string& named = call.parameters["X-Perdure-Session"].text();
  ChatExchange chat = submit(call.backend.storage, call.backend.fleet,
                             named.empty() ? unnamed_session(call, history) : named, history);
  send_completion(call, std::move(chat));
}

Json model_of(const ServedAgent& agent) {
  return Json::Object{
      {"id", agent.name}, {"object", "model"}, {"created", 0}, {"owned_by", "perdure"}};
}

void list_models(ApiCall& call) {
  const std::vector<ServedAgent>& agents = call.backend.fleet.agents().all();
  Json::Array models(agents.size());
  std::ranges::transform(agents, models.begin(), model_of);
  send_json(call.reply, Json::Object{{"object", "list"}, {"data", std::move(models)}});
}

void get_model(ApiCall& call) {
  send_json(call.reply, model_of(served_agent(call, call.parameters["model"].text())));
}

}  // namespace

ApiHandlers openai_handlers() {
  return {{"createChatCompletion", complete}, {"listModels", list_models}, {"getModel", get_model}};
}

}  // namespace perdure
