#include <algorithm>

#include <fmt/format.h>

#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/transcripts/formats.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// `open` has the ids of the last reply's calls that have no result yet.
void add_chat_result(Transcript& transcript, const Json& message, std::vector<std::string>& open) {
  const auto call = std::ranges::find(open, message["tool_call_id"].text());
  if (call == open.end()) {
    throw bad_input(
        "it is a result, and the reply before it has no open call with its tool_call_id");
  }
  const std::string output = content_text(message["content"]);
  transcript.lines.emplace_back(CallFinished{*call, outcome_told_by(output), output});
  open.erase(call);
}

void add_chat_message(Transcript& transcript, const Json& message, std::vector<std::string>& open) {
  const std::string& role = message["role"].text();
  if (role.empty() && message["messages"].is_array()) {
    throw bad_input("it is a whole conversation; give each in a file of its own");
  }
  throw_if_refused(check_chat_content(message["content"]));
  if (role == "tool") {
    add_chat_result(transcript, message, open);
    return;
  }
  open.clear();
  const bool instructs = role == "system" || role == "developer";
  if (instructs && transcript.lines.empty()) {
    transcript.role += (transcript.role.empty() ? "" : "\n\n") + content_text(message["content"]);
  } else if (instructs || role == "user") {
    transcript.lines.emplace_back(MessageAdded{instructs ? Speaker::runtime : Speaker::user,
                                               content_text(message["content"])});
  } else if (role == "assistant") {
    ChatReply reply;
    reply.add_message(message, true);
    ModelOutcome outcome = reply.finish(std::string(transcript_origin));
    if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
      throw bad_input(failure->message);
    }
    for (const ProposedCall& call : std::get<ModelReplied>(outcome).calls) {
      open.push_back(call.model_id);
    }
    transcript.lines.emplace_back(std::get<ModelReplied>(std::move(outcome)));
  } else {
    throw bad_input("its role must be system, developer, user, assistant or tool");
  }
}

void refuse_words_outside_content(const Json& message) {
  const bool says_something =
      message.find("content") != nullptr || message["tool_calls"].is_array() ||
      message["function_call"].is_object() || message["refusal"].is_string();
  for (const Json::Member& member : message.members()) {
    if (!says_something && !member.value.is_null() &&
        !is_among(member.key, {"role", "name", "tool_call_id"})) {
      throw bad_input(fmt::format(R"(it has no "content", and its "{}" cannot be read)",
                                  brief(member.key, 60)));
    }
  }
  for (const char* field : {"parts", "audio"}) {
    if (!message[field].is_null() && content_text(message["content"]).empty()) {
      throw unreadable_part(Json::Object{{"type", field}});
    }
  }
}

// Reads what reading the texts has passed over. `line` is null for a part of the role.
void add_other_parts(const Json& message, Line* line) {
  refuse_words_outside_content(message);
  auto* added = std::get_if<MessageAdded>(line);
  auto* result = std::get_if<CallFinished>(line);
  auto* reply = std::get_if<ModelReplied>(line);
  Content content;
  for (const Json& part : message["content"].items()) {
    const std::string& type = part["type"].text();
    if (type == "text") {
      static_cast<void>(required_text(part, "text"));
    } else if (type == "image_url" && (added != nullptr || result != nullptr)) {
      const Json& url = part["image_url"];
      content.add_image(url.is_string() ? url.text() : url["url"].text());
    } else if (type == "refusal" && reply != nullptr) {
      reply->text += required_text(part, "refusal");
    } else if (!is_among(type, {"thinking", "redacted_thinking", "reasoning"})) {
      throw unreadable_part(part);
    }
  }
  if (!content.images.empty()) {
    (added != nullptr ? added->images : result->images) = std::move(content.images);
  }
}

}  // namespace

bool is_openai_chat(const Json& document) {
  return std::ranges::any_of(list_in(document, "messages"), [](const Json& message) {
    return !message["tool_calls"].items().empty() || message["tool_call_id"].is_string();
  });
}

Transcript read_openai_texts(const Json& document) {
  Transcript transcript;
  transcript.originals = list_in(document, "messages");
  std::vector<std::string> open;
  read_each(transcript.originals, "message",
            [&](const Json& message) { add_chat_message(transcript, message, open); });
  for (const Json& tool : document["tools"].items()) {
    const Json& function = tool["function"];
    transcript.tools.push_back(
        {function["name"].text(), function["description"].text(),
         function["parameters"].is_object() ? serialize(function["parameters"]) : "{}"});
  }
  return transcript;
}

Transcript read_openai_chat(const Json& document) {
  Transcript transcript = read_openai_texts(document);
  const std::size_t opening = transcript.originals.size() - transcript.lines.size();
  std::size_t index = 0;
  read_each(transcript.originals, "message", [&](const Json& message) {
    add_other_parts(message, index < opening ? nullptr : &transcript.lines[index - opening]);
    ++index;
  });
  return transcript;
}

}  // namespace perdure
