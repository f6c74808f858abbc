// OpenAI's Chat Completions, where a model is an agent.

#include "runtime/server/openai/completion.hpp"

namespace perdure {
namespace {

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
    "temperature": {"type": ["number", "null"], "minimum": 0, "maximum": 2},
    "top_p": {"type": ["number", "null"], "minimum": 0, "maximum": 1},
    "presence_penalty": {"type": ["number", "null"], "minimum": -2, "maximum": 2},
    "frequency_penalty": {"type": ["number", "null"], "minimum": -2, "maximum": 2},
    "max_tokens": {"type": ["integer", "null"], "minimum": 1},
    "max_completion_tokens": {"type": ["integer", "null"], "minimum": 1},
    "stop": {"type": ["string", "array", "null"], "maxItems": 16, "items": {"type": "string"}},
    "seed": {"type": ["integer", "null"]},
    "logit_bias": {"type": ["object", "null"]},
    "reasoning_effort": {"type": ["string", "null"]},
    "parallel_tool_calls": {"type": ["boolean", "null"]},
    "user": {"type": ["string", "null"], "description": "Becomes the variable `user`."},
    "safety_identifier": {"type": ["string", "null"], "description": "In place of `user`."},
    "metadata": {"type": ["object", "null"], "description": "Become variables."}}})";

}  // namespace

Routes openai_routes() {
  const Operation completion{
      parse_stored_json(completion_schema), {gives<Json::Object>(), gives_events()}, answer_chat};
  const RouteTraits for_users{.audience = Audience::users};
  RouteTraits traits = for_users;
  traits.keeps_responses = false;        // It knows a repeat by its content.
  traits.is_open_while_stopping = true;  // Its 503 would be retried, so it chooses its own status.
  traits.headers.push_back({"X-Perdure-Session", takes<StartRequest>()["properties"]["id"]});
  return {{"POST", "/v1/chat/completions", "createChatCompletion",
           "OpenAI's Chat Completions, where the model is an agent", completion, traits},
          {"GET", "/v1/models", "listModels", "List the agents as models", operation(list_models),
           for_users},
          {"GET", "/v1/models/{model}", "getModel", "Show an agent as a model",
           operation(get_model), for_users}};
}

}  // namespace perdure
