#include "runtime/server/openai/completion_request.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/models/wire.hpp"
#include "runtime/transcripts/transcripts.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

std::string answer_schema(const Json& format) {
  const Json& given = format["json_schema"]["schema"];
  if (const Refusal refusal = given.is_null() ? Refusal() : check_schema(given)) {
    throw bad_input("response_format is not a usable JSON Schema: " + *refusal);
  }
  if (format["type"].text() == "json_object") {
    return R"({"type":"object"})";
  }
  return given.is_null() ? "" : serialize(given);
}

// The route's schema has checked the types.
std::string sampling_in(const Json& body) {
  Json sampling;
  for (const char* key : {"temperature", "top_p", "seed", "presence_penalty", "frequency_penalty",
                          "logit_bias", "reasoning_effort", "parallel_tool_calls", "max_tokens"}) {
    set_given(sampling, key, body[key]);
  }
  set_given(sampling, "max_tokens", body["max_completion_tokens"]);
  Json::Array stops =
      body["stop"].is_string() ? Json::Array(1, body["stop"]) : body["stop"].items();
  std::erase(stops, Json(""));
  if (!stops.empty()) {
    sampling.set("stop", std::move(stops));
  }
  // "none" is about the client's tools, and must not take the agent's own away.
  if (const Json& choice = body["tool_choice"];
      choice.text() == "required" || choice["function"].is_object()) {
    sampling.set("tool_choice", choice);
  }
  return sampling.is_null() ? "" : serialize(sampling);
}

Caller caller_in(const Json& body, std::string instructions) {
  Caller caller{
      {}, std::move(instructions), answer_schema(body["response_format"]), sampling_in(body)};
  // Unless a client says that its tool is harmless, it is taken to do harm if it runs twice.
  for (const Json& tool : body["tools"].items()) {
    const Json& function = tool["function"];
    const Json& schema = function["parameters"];
    caller.tools.push_back(with_parameters(
        {.name = function["name"].text(),
         .description = function["description"].text(),
         .kind = ToolKind::question,
         .effect = function["effect"].text() == "none" ? Effect::none : Effect::once},
        schema.members().empty() ? Json() : schema));
  }
  const Json& choice = body["tool_choice"];
  std::vector<std::string> names = tool_names({.tools = caller.tools});
  if (choice["function"].is_object()) {
    const std::string& name = choice["function"]["name"].text();
    if (std::ranges::count(names, name) == 0) {
      throw bad_input(
          fmt::format("tool_choice names '{}', which is not in tools", brief(name, 80)));
    }
    names = {name};
  }
  // The model sees the agent's tools too, and some servers ignore tool_choice.
  if (!names.empty() &&
      (choice.text() == "none" || choice.text() == "required" || choice["function"].is_object())) {
    caller.instructions += fmt::format("\n\nCall {} of these tools now: {}",
                                       choice.text() == "none" ? "none" : "one", join(names, ", "));
  }
  return caller;
}

void add_images(MessageAdded& added, const Json& message) {
  for (const Json& part : message["content"].items()) {
    if (part["type"].text() == "image_url") {
      added.images.push_back(image_at(part["image_url"]["url"].text()));
    } else if (part["type"].text() != "text") {
      throw bad_input("a message can hold text and images, and no " +
                      brief(part["type"].text(), 40));
    }
  }
}

}  // namespace

// OpenAI's clients retry by themselves, without a key, and say so in a header.
ChatSender sender_of(const ApiCall& call) {
  const std::string tries = header_value(call.request, "x-stainless-retry-count");
  return {.session = call.fields["X-Perdure-Session"].text(),
          .is_retry = !tries.empty() && tries != "0"};
}

ChatHistory history_in(const ApiCall& call) {
  const Json& body = call.fields;
  Transcript transcript = transcript_of(body["messages"], "messages");
  const std::size_t opening = transcript.originals.size() - transcript.lines.size();
  for (std::size_t index = 0; index < transcript.lines.size(); ++index) {
    if (auto* added = std::get_if<MessageAdded>(&transcript.lines[index])) {
      add_images(*added, transcript.originals[opening + index]);
    }
  }
  if (std::holds_alternative<ModelReplied>(transcript.lines.back())) {
    throw bad_input("the last message must be the user's, or a tool's result");
  }
  Settings settings{.agent = body["model"].text(),
                    .variables = variables_in(body["metadata"]),
                    .caller = caller_in(body, std::move(transcript.role))};
  if (const std::string user = user_named(body); !user.empty()) {
    assign(settings.variables, {{"user", serialize(user)}});
  }
  return chat_history(std::move(transcript.lines), std::move(settings));
}

}  // namespace perdure
