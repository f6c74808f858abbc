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
  if (!call.who.key.empty()) {
    return new_session_id(call.who, "");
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

void answer_chat(ApiCall& call) {
  const ChatHistory history = history_in(call);
  const std::string& named = call.fields["X-Perdure-Session"].text();
  ChatExchange chat = submit(call.backend.storage, call.backend.fleet,
                             named.empty() ? unnamed_session(call, history) : named, history);
  send_completion(call, std::move(chat));
}

struct ModelView {
  std::string id;
  std::string object = "model";
  int created = 0;
  std::string owned_by = "perdure";
};
BOOST_DESCRIBE_STRUCT(ModelView, (), (id, object, created, owned_by))

struct ModelList {
  std::string object = "list";
  std::vector<ModelView> data;
};
BOOST_DESCRIBE_STRUCT(ModelList, (), (object, data))

struct ModelName {
  std::string model;
};
BOOST_DESCRIBE_STRUCT(ModelName, (), (model))

ModelList list_models(const Requester& who, const NoFields&) {
  ModelList list;
  for (const ServedAgent& agent : who.served->all()) {
    list.data.push_back({agent.name});
  }
  return list;
}

ModelView get_model(const Requester& who, const ModelName& request) {
  static_cast<void>(agent_file_of(who, request.model));
  return {request.model};
}

// This request is OpenAI's to define. Its members can be null, and it has many more.
constexpr std::string_view completion_schema = R"({
  "type": "object", "required": ["model", "messages"], "properties": {
    "model": {"type": "string", "minLength": 1, "description": "The name of a served agent."},
    "messages": {"type": "array", "minItems": 1, "items": {
      "type": "object", "required": ["role"],
      "properties": {"role": {"enum": ["system", "developer", "user", "assistant", "tool"]}}}},
    "tools": {"type": ["array", "null"], "maxItems": 128, "items": {
      "type": "object", "required": ["function"], "properties": {"function": {
        "type": "object", "required": ["name"],
        "properties": {"name": {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"}}}}}},
    "stream": {"type": ["boolean", "null"]},
    "n": {"enum": [1, null]},
    "user": {"type": ["string", "null"], "description": "Becomes the variable `user`."},
    "metadata": {"type": ["object", "null"], "description": "Become variables."}}})";

}  // namespace

Routes openai_routes() {
  const Operation completion{parse_stored_json(completion_schema),
                             {gives<Json::Object>(), gives_text("text/event-stream")},
                             answer_chat};
  RouteTraits traits{.keeps_responses = false};  // It knows a repeat by its content.
  traits.headers.push_back({"X-Perdure-Session", takes<StartRequest>()["properties"]["id"]});
  return {
      {"POST", "/v1/chat/completions", "createChatCompletion",
       "OpenAI's Chat Completions, where the model is an agent", completion, traits},
      {"GET", "/v1/models", "listModels", "List the agents as models", operation(list_models)},
      {"GET", "/v1/models/{model}", "getModel", "Show an agent as a model", operation(get_model)}};
}

}  // namespace perdure
