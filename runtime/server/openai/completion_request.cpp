#include "runtime/server/openai/completion_request.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "runtime/models/protocols/wire.hpp"
#include "runtime/server/openai/decision_calls.hpp"
#include "runtime/service/chat/client_tools.hpp"
#include "runtime/service/chat/side_request.hpp"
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
Json sampling_in(const Json& body) {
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
  return sampling;
}

// Unless a client says that its tool is harmless, it is taken to do harm if it runs twice.
std::vector<Tool> client_tools_in(const Json& body) {
  std::vector<Tool> tools;
  for (const Json& tool : body["tools"].items()) {
    const Json& function = tool["function"];
    const Json& schema = function["parameters"];
    if (!is_decision_function(function["name"].text())) {
      tools.push_back(with_parameters(
          {.name = function["name"].text(),
           .description = function["description"].text(),
           .kind = ToolKind::question,
           .effect = function["effect"].text() == "none" ? Effect::none : Effect::once},
          schema.members().empty() ? Json() : schema));
    }
  }
  return tools;
}

// The choice is among the client's tools, and must not take the agent's own away. The model sees
// those too, and some servers ignore tool_choice, so it is also put into words.
void follow_tool_choice(const Json& choice, Caller& caller, Json& sampling) {
  const Json& allowed = choice["allowed_tools"];
  const std::string& mode = (allowed.is_object() ? allowed["mode"] : choice).text();
  std::vector<std::string> names = tool_names({.tools = caller.tools});
  if (choice["function"].is_object()) {
    const std::string& name = choice["function"]["name"].text();
    const auto tool = std::ranges::find(caller.tools, name, name_for_client);
    if (tool == caller.tools.end()) {
      throw bad_input(
          fmt::format("tool_choice names '{}', which is not in tools", brief(name, 80)));
    }
    names = {tool->name};
    sampling.set("tool_choice", Json::Object{{"type", "function"},
                                             {"function", Json::Object{{"name", tool->name}}}});
  } else if (!choice.is_null() && !is_among(mode, {"auto", "none", "required"})) {
    throw bad_input("tool_choice must be auto, none, required, a function or allowed_tools");
  } else if (mode == "none" || allowed.is_object()) {
    std::erase_if(caller.tools, [&](const Tool& tool) {
      return std::ranges::none_of(allowed["tools"].items(), [&](const Json& other) {
        return other["function"]["name"].text() == name_for_client(tool);
      });
    });
    names = tool_names({.tools = caller.tools});
  }
  if (mode == "required") {
    sampling.set("tool_choice", mode);
  }
  if (!names.empty() && !sampling["tool_choice"].is_null()) {
    caller.instructions += "\n\nCall one of these tools now: " + join(names, ", ");
  }
}

Caller caller_in(const Requester& who, const Json& body, Transcript& transcript) {
  static_cast<void>(agent_file_of(who, body["model"].text()));
  const ServedAgent& served = *who.served->named(body["model"].text());
  Agent own = who.served->definition(served)->agent;
  if (const std::shared_ptr<const Caller> functions = who.served->functions_of(served.name)) {
    own.tools.insert(own.tools.end(), functions->tools.begin(), functions->tools.end());
  }
  Caller caller{client_tools_in(body), std::move(transcript.role),
                answer_schema(body["response_format"])};
  name_client_tools(own, caller.tools, transcript.lines);
  Json sampling = sampling_in(body);
  follow_tool_choice(body["tool_choice"], caller, sampling);
  caller.sampling = sampling.is_null() ? "" : serialize(sampling);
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

Transcript transcript_in(const Json& messages, const std::string& field) {
  Transcript transcript = transcript_of(messages, field);
  const std::size_t opening = transcript.originals.size() - transcript.lines.size();
  for (std::size_t index = 0; index < transcript.lines.size(); ++index) {
    if (auto* added = std::get_if<MessageAdded>(&transcript.lines[index])) {
      add_images(*added, transcript.originals[opening + index]);
    }
  }
  return transcript;
}

// Messages that follow a round may begin with results, or be none at all. A reply that stands for
// the round makes a transcript of them.
Transcript transcript_after_round(Json::Array messages, const std::string& field) {
  const auto has_role = [](std::initializer_list<std::string_view> roles, const Json& message) {
    return is_among(message["role"].text(), roles);
  };
  const auto first = std::ranges::find_if(
      messages, [&](const Json& message) { return !has_role({"system", "developer"}, message); });
  Json::Array calls;
  for (auto result = first; result != messages.end() && has_role({"tool"}, *result); ++result) {
    calls.emplace_back(Json::Object{{"id", (*result)["tool_call_id"]},
                                    {"function", Json::Object{{"name", "unknown"}}}});
  }
  messages.insert(first, Json::Object{{"role", "assistant"}, {"tool_calls", std::move(calls)}});
  Transcript transcript = transcript_in(std::move(messages), field);
  transcript.lines.erase(transcript.lines.begin());
  return transcript;
}

}  // namespace

ChatRequest read_chat_request(const ApiCall& call, const Json& body, ChatContext context) {
  Transcript transcript = context.follows
                              ? transcript_after_round(body["messages"].items(), context.field)
                              : transcript_in(body["messages"], context.field);
  std::vector<Line>& lines = transcript.lines;
  TakenDecisions decisions = take_decisions(lines);
  if (decisions.is_all) {
    context.follows = decisions.verdicts.back().round;
    lines.clear();
  } else if (!decisions.verdicts.empty()) {
    context.clue = decisions.verdicts.back().round;
  }
  if (lines.empty() ? !context.follows : std::holds_alternative<ModelReplied>(lines.back())) {
    throw bad_input("the last message must be the user's, or a tool's result");
  }
  Settings settings{.agent = body["model"].text(),
                    .variables = variables_in(body["metadata"]),
                    .caller = caller_in(call.who, body, transcript)};
  if (const std::string user = user_named(body); !user.empty()) {
    assign(settings.variables, {{"user", serialize(user)}});
  }
  // OpenAI's clients retry by themselves, without a key, and say so in a header.
  const std::string tries = header_value(call.request, "x-stainless-retry-count");
  ChatRequest request;
  request.sender = {call.fields["X-Perdure-Session"].text(), !tries.empty() && tries != "0",
                    std::move(context.clue)};
  request.history = chat_history(std::move(lines), std::move(settings), std::move(context.follows));
  request.history.verdicts = std::move(decisions.verdicts);
  request.is_side_request =
      !call.fields["X-Perdure-Task"].text().empty() || reads_as_side_request(request.history);
  return request;
}

}  // namespace perdure
