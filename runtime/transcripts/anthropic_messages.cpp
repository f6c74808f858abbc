#include <algorithm>

#include "runtime/transcripts/formats.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void add_anthropic_block(Content& content, const Json& block) {
  const std::string& type = block["type"].text();
  const Json& source = block["source"];
  if (type == "text") {
    content.add_text(required_text(block, "text"));
  } else if (type == "image") {
    content.add_image(source["data"].text());
  } else if (type == "document" && source["type"].text() == "text") {
    content.add_text(block["title"].text());
    content.add_text(required_text(source, "data"));
  } else if (type == "search_result" ||
             (type == "document" && source["type"].text() == "content")) {
    content.add_text(block["title"].text());
    content.add_text(source.text());
    for (const Json& inner : content_parts((type == "document" ? source : block)["content"])) {
      add_anthropic_block(content, inner);
    }
  } else if (type == "tool_reference") {
    content.add_text(required_text(block, "tool_name"));
  } else {
    throw unreadable_part(block);
  }
}

// What a tool of Anthropic's own found. Only its server can read the encrypted parts.
Json without_ciphertext(const Json& value) {
  Json::Array items;
  for (const Json& item : value.items()) {
    items.push_back(without_ciphertext(item));
  }
  Json::Object members;
  for (const Json::Member& member : value.members()) {
    if (member.value["type"].text() == "base64") {
      throw unreadable_part(value);
    }
    if (!member.key.starts_with("encrypted_")) {
      members.push_back({member.key, without_ciphertext(member.value)});
    }
  }
  if (value.is_object()) {
    return members;
  }
  return value.is_array() ? Json(items) : value;
}

void add_anthropic_result(TranscriptBuilder& builder, const Json& block) {
  const Json& given = block["content"];
  Content content;
  if (!is_among(block["type"].text(), {"tool_result", "mcp_tool_result"})) {
    content.text = serialize(without_ciphertext(given));
  } else if (!given.is_null()) {
    content = anthropic_content(given);
  }
  const bool has_failed = block["is_error"].is_true() || given["type"].text().ends_with("_error");
  builder.add_result(required_text(block, "tool_use_id"), std::move(content),
                     has_failed ? Outcome::failed : Outcome::succeeded);
}

}  // namespace

Content anthropic_content(const Json& content) {
  Content whole;
  for (const Json& block : content_parts(content)) {
    add_anthropic_block(whole, block);
  }
  return whole;
}

void add_anthropic_message(TranscriptBuilder& builder, const Json& message) {
  const std::string& role = required_text(message, "role");
  Content said;
  const auto pass_on = [&] { builder.add_message(role, std::exchange(said, {})); };
  for (const Json& block : content_parts(message["content"])) {
    const std::string& type = block["type"].text();
    if (type.ends_with("tool_use")) {
      pass_on();
      builder.add_call(required_text(block, "id"), block["name"].text(), block["input"]);
    } else if (type.ends_with("tool_result")) {
      add_anthropic_result(builder, block);
    } else if (type == "thinking" || type == "redacted_thinking") {
      builder.add_thoughts(block["thinking"].text());
    } else if (type == "compaction") {
      builder.add_note({.text = block["content"].text()});
    } else if (type == "text" && role == "assistant") {
      said.text += required_text(block, "text");  // Citations cut a sentence into blocks.
    } else if (!is_among(type, {"fallback", "mcp_tool_listing", "tool_addition", "tool_removal"})) {
      add_anthropic_block(said, block);  // Those four only say which model and tools there were.
    }
  }
  pass_on();
}

bool is_anthropic_messages(const Json& document) {
  const auto is_its_tool = [](const Json& tool) { return tool["input_schema"].is_object(); };
  return !document["system"].is_null() ||
         std::ranges::any_of(document["tools"].items(), is_its_tool) ||
         has_part(list_in(document, "messages"), [](const Json& block) {
           const std::string& type = block["type"].text();
           return type.ends_with("tool_use") || type.ends_with("tool_result") ||
                  type == "compaction" || !block["source"].is_null();
         });
}

Transcript read_anthropic_messages(const Json& document) {
  TranscriptBuilder builder;
  if (!document["system"].is_null()) {
    builder.add_message("system", anthropic_content(document["system"]));
  }
  for (const Json& tool : document["tools"].items()) {
    builder.declare_tool(tool["name"], tool["description"], tool["input_schema"]);
  }
  read_each(list_in(document, "messages"), "message",
            [&](const Json& message) { add_anthropic_message(builder, message); });
  return std::move(builder).finish();
}

}  // namespace perdure
