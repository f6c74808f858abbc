// A UI message has `parts`, and one of the assistant's holds several steps, each call with its
// result. A model message has `content`, and results come in a message of their own. Version 4 has
// other names for some members, which are read too.

#include <algorithm>

#include "runtime/transcripts/formats.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

const Json& either(const Json& part, std::string_view key, std::string_view older) {
  return part[part.find(key) != nullptr ? key : older];
}

void add_sdk_media(Content& content, const Json& part) {
  const std::string& type = part["type"].text();
  const std::string& media_type = either(part, "mediaType", "mimeType").text();
  const Json& given = part.find("image") != nullptr ? part["image"] : either(part, "url", "data");
  const std::string& data = given.is_object() ? given["data"].text() : given.text();
  if (type.starts_with("image") || media_type.starts_with("image")) {
    content.add_image(data);
    return;
  }
  const std::optional<std::string> text =
      media_type.starts_with("text/") && !data.empty()
          ? from_base64(std::string_view(data).substr(data.find(',') + 1))
          : std::nullopt;
  if (!text || !is_utf8(*text)) {
    throw unreadable_part(Json::Object{{"type", trim(type + ' ' + media_type)}});
  }
  content.add_text(part["filename"].text());
  content.add_text(*text);
}

void add_sdk_content(Content& content, const Json& part) {
  const std::string& type = part["type"].text();
  if (type == "text") {
    content.add_text(required_text(part, "text"));
  } else if (type.starts_with("image") || type.starts_with("file") || type == "media") {
    add_sdk_media(content, part);
  } else {
    throw unreadable_part(part);
  }
}

// Of a model message.
void add_sdk_result(TranscriptBuilder& builder, const Json& part) {
  const Json& output = part["output"];
  const std::string& type = output["type"].text();
  Content content;
  Outcome outcome = type.starts_with("error-") || part["isError"].is_true() ? Outcome::failed
                                                                            : Outcome::succeeded;
  if (part.find("result") != nullptr) {
    content.text = as_text(part["result"]);
  } else if (is_among(type, {"text", "json", "error-text", "error-json"})) {
    content.text = as_text(output["value"]);
  } else if (type == "content") {
    for (const Json& inner : content_parts(output["value"])) {
      add_sdk_content(content, inner);
    }
  } else if (type == "execution-denied") {
    content.text = std::string(not_run_outcome) + "it was denied. " + output["reason"].text();
    outcome = Outcome::not_run;
  } else {
    throw unreadable_part(output);
  }
  builder.add_result(required_text(part, "toolCallId"), std::move(content), outcome);
}

// Of a UI message. A call that was approved, or needed no approval, may have run.
void add_sdk_ending(TranscriptBuilder& builder, const Json& call) {
  const std::string& id = call["toolCallId"].text();
  const std::string& state = call["state"].text();
  const Json& approval = call["approval"];
  if (state == "output-available" || state == "result") {
    builder.add_result(id, {.text = as_text(either(call, "output", "result"))});
  } else if (state == "output-error") {
    builder.add_result(id, {.text = call["errorText"].text()}, Outcome::failed);
  } else if (state == "output-denied" || state == "approval-requested" ||
             (state == "approval-responded" && !approval["approved"].is_true())) {
    builder.add_result(id, {.text = std::string(not_run_outcome) + "it was not approved. " +
                                    approval["reason"].text()});
  } else if (state == "input-streaming" || state == "partial-call") {
    builder.add_result(id, {.text = std::string(not_run_outcome) + "the reply was cut off."});
  }
}

// Returns the object that has the call's state.
const Json& add_sdk_call(TranscriptBuilder& builder, const Json& part) {
  const std::string& type = part["type"].text();
  const Json& call = type == "tool-invocation" ? part["toolInvocation"] : part;
  builder.add_call(
      required_text(call, "toolCallId"),
      call["toolName"].is_string() ? call["toolName"].text() : type.substr(type.find('-') + 1),
      either(call, "input", call.find("args") != nullptr ? "args" : "rawInput"));
  return call;
}

Json::Array sdk_parts(const Json& message) {
  // Version 4 has both members, and its list of parts may be empty beside a text.
  const bool has_parts = !message["parts"].items().empty();
  Json::Array parts =
      content_parts(has_parts ? message["parts"] : either(message, "content", "parts"));
  for (const Json& call : message["toolInvocations"].items()) {
    if (!has_parts) {
      parts.emplace_back(Json::Object{{"type", "tool-invocation"}, {"toolInvocation", call}});
    }
  }
  for (const Json& file : message["experimental_attachments"].items()) {
    parts.emplace_back(
        Json::Object{{"type", "file"}, {"mediaType", file["contentType"]}, {"url", file["url"]}});
  }
  return parts;
}

// The SDK shows these on the page, and does not give them to the model either.
bool is_for_the_page(std::string_view type) {
  return type.starts_with("data-") || type.starts_with("source") ||
         type.starts_with("tool-approval-");
}

void add_sdk_message(TranscriptBuilder& builder, const Json& message) {
  const std::string& role = required_text(message, "role");
  const Json::Array parts = sdk_parts(message);
  Content said;
  std::vector<const Json*> calls;  // Those of this step that carry their own results.
  const auto end_step = [&] {
    if (role != "tool" || !said.text.empty() || !said.images.empty()) {
      builder.add_message(role, std::exchange(said, {}));
    }
    for (const Json* call : std::exchange(calls, {})) {
      add_sdk_ending(builder, *call);
    }
  };
  for (const Json& part : parts) {
    const std::string& type = part["type"].text();
    if (is_for_the_page(type)) {
      continue;
    }
    if (type == "step-start" || (type == "text" && !calls.empty())) {
      end_step();
    }
    if (type == "tool-result") {
      end_step();
      add_sdk_result(builder, part);
    } else if (type.starts_with("tool-") || type == "dynamic-tool") {
      calls.push_back(&add_sdk_call(builder, part));
    } else if (type.ends_with("reasoning")) {
      builder.add_thoughts(either(part, "text", "reasoning").text());
    } else if (type != "step-start") {
      add_sdk_content(said, part);
    }
  }
  end_step();
}

}  // namespace

bool is_ai_sdk(const Json& document) {
  const Json::Array& messages = list_in(document, "messages");
  const auto is_for_a_page = [](const Json& message) {
    return message["parts"].is_array() || message["toolInvocations"].is_array() ||
           message["experimental_attachments"].is_array();
  };
  return std::ranges::any_of(messages, is_for_a_page) || has_part(messages, [](const Json& part) {
           return part["type"].text().starts_with("tool-") || part["image"].is_string() ||
                  either(part, "mediaType", "mimeType").is_string();
         });
}

Transcript read_ai_sdk(const Json& document) {
  TranscriptBuilder builder;
  builder.add_instructions(either(document, "instructions", "system").text());
  read_each(list_in(document, "messages"), "message",
            [&](const Json& message) { add_sdk_message(builder, message); });
  return std::move(builder).finish();
}

}  // namespace perdure
