#include "runtime/server/openai/completion_request.hpp"

#include <fmt/core.h>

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

Caller caller_in(const Json& body, std::string instructions) {
  Caller caller{{}, std::move(instructions), answer_schema(body["response_format"])};
  const Json& choice = body["tool_choice"];
  for (const Json& tool : body["tools"].items()) {
    const Json& function = tool["function"];
    const Json& schema = function["parameters"];
    caller.tools.push_back(with_parameters({.name = function["name"].text(),
                                            .description = function["description"].text(),
                                            .kind = ToolKind::question,
                                            .effect = Effect::none},
                                           schema.members().empty() ? Json() : schema));
  }
  // Taking the tools away would break the cache, and the agent has others in any case.
  if (choice.text() == "none" || choice.text() == "required" || choice.is_object()) {
    const std::string names = choice.is_object() ? choice["function"]["name"].text()
                                                 : join(tool_names({.tools = caller.tools}), ", ");
    caller.instructions += fmt::format("\n\nCall {} of these tools now: {}",
                                       choice.text() == "none" ? "none" : "one", names);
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

ChatHistory history_in(const ApiCall& call) {
  const Json& body = call.fields;
  const std::string agent_file = agent_file_of(call.who, body["model"].text());
  Transcript transcript = parse_transcript(serialize(body["messages"]), "messages");
  const std::size_t opening = transcript.originals.size() - transcript.lines.size();
  for (std::size_t index = 0; index < transcript.lines.size(); ++index) {
    if (auto* added = std::get_if<MessageAdded>(&transcript.lines[index])) {
      add_images(*added, transcript.originals[opening + index]);
    }
  }
  if (std::holds_alternative<ModelReplied>(transcript.lines.back())) {
    throw bad_input("the last message must be the user's, or a tool's result");
  }
  Input input{.agent_file = agent_file,
              .variables = variables_in(body["metadata"]),
              .caller = caller_in(body, std::move(transcript.role))};
  if (body["user"].is_string()) {
    assign(input.variables, {{"user", serialize(body["user"])}});
  }
  return chat_history(std::move(transcript.lines), std::move(input));
}

}  // namespace perdure
