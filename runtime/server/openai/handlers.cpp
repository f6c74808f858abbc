// OpenAI's Chat Completions and Responses, where a model is an agent.

#include "runtime/server/openai/completion.hpp"
#include "runtime/server/openai/responses.hpp"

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
        "properties": {"name": {"type": "string", "minLength": 1, "maxLength": 1000}}}}}},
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

constexpr std::string_view response_schema = R"({
  "type": "object", "required": ["model"], "properties": {
    "model": {"type": "string", "minLength": 1, "description": "The name of a served agent."},
    "input": {"type": ["string", "array", "null"], "items": {"type": "object"}},
    "instructions": {"type": ["string", "null"]},
    "previous_response_id": {"type": ["string", "null"]},
    "tools": {"type": ["array", "null"], "maxItems": 128, "items": {
      "type": "object", "required": ["type"],
      "properties": {"name": {"type": "string", "maxLength": 1000}}}},
    "stream": {"type": ["boolean", "null"]},
    "background": {"type": ["boolean", "null"]},
    "temperature": {"type": ["number", "null"], "minimum": 0, "maximum": 2},
    "top_p": {"type": ["number", "null"], "minimum": 0, "maximum": 1},
    "max_output_tokens": {"type": ["integer", "null"], "minimum": 1},
    "reasoning": {"type": ["object", "null"], "properties": {"effort": {"type": ["string", "null"]}}},
    "text": {"type": ["object", "null"]},
    "parallel_tool_calls": {"type": ["boolean", "null"]},
    "user": {"type": ["string", "null"], "description": "Becomes the variable `user`."},
    "safety_identifier": {"type": ["string", "null"], "description": "In place of `user`."},
    "metadata": {"type": ["object", "null"], "description": "Become variables."}}})";

struct ResponseName {
  std::string response;
};
BOOST_DESCRIBE_STRUCT(ResponseName, (), (response))

constexpr std::string_view retrieval_schema = R"({
  "type": "object", "required": ["response"], "properties": {
    "response": {"type": "string"},
    "stream": {"type": "boolean"},
    "starting_after": {"type": "integer", "minimum": 0, "maximum": 9007199254740991,
                       "description": "The sequence_number of the last event that the client has."},
    "include[]": {"type": "string", "description": "Has no effect."},
    "include_obfuscation": {"type": "boolean", "description": "Has no effect."}}})";

}  // namespace

Routes openai_routes() {
  const Json::Object whole_or_streamed = {gives<Json::Object>(), gives_events()};
  const auto chat = [&](std::string_view schema, void (*handle)(ApiCall&)) {
    return Operation{parse_stored_json(schema), whole_or_streamed, handle};
  };
  const RouteTraits for_users{.audience = Audience::users};
  RouteTraits traits = for_users;
  traits.keeps_responses = false;        // It knows a repeat by its content.
  traits.is_open_while_stopping = true;  // Its 503 would be retried, so it chooses its own status.
  traits.headers.push_back({"X-Perdure-Session", takes<StartRequest>()["properties"]["id"]});
  traits.headers.push_back(
      {"X-Perdure-Task",
       Json::Object{{"type", "string"},
                    {"description", "Marks a side request, which gets no tools and no session."}}});
  return {
      {"POST", "/v1/chat/completions", "createChatCompletion",
       "OpenAI's Chat Completions, where the model is an agent",
       chat(completion_schema, answer_chat), traits},
      {"POST", "/v1/responses", "createResponse", "OpenAI's Responses, where the model is an agent",
       chat(response_schema, create_response), traits},
      {"GET", "/v1/responses/{response}", "getResponse",
       "Show a response, or join its stream again", chat(retrieval_schema, retrieve_response),
       for_users},
      {"POST", "/v1/responses/{response}/cancel", "cancelResponse",
       "Cancel a response that is in progress",
       Operation{takes<ResponseName>(), {gives<Json::Object>()}, cancel_response}, for_users},
      {"GET", "/v1/models", "listModels", "List the agents as models", operation(list_models),
       for_users},
      {"GET", "/v1/models/{model}", "getModel", "Show an agent as a model", operation(get_model),
       for_users}};
}

}  // namespace perdure
