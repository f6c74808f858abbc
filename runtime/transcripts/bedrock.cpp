// A block of the Converse API has no type, but one member whose name says what it is.

#include "runtime/transcripts/formats.hpp"

namespace perdure {
namespace {

void add_converse_block(Content& content, const Json& block) {
  if (block["text"].is_string()) {
    content.add_text(block["text"].text());
  } else if (block.find("json") != nullptr) {
    content.add_text(serialize(block["json"]));
  } else if (block["image"].is_object()) {
    content.add_image(block["image"]["source"]["bytes"].text());
  } else if (block["guardContent"]["text"].is_object()) {
    content.add_text(required_text(block["guardContent"]["text"], "text"));
  } else if (block.find("cachePoint") == nullptr) {
    throw unreadable_part(block);
  }
}

Content converse_content(const Json& blocks) {
  Content content;
  for (const Json& block : content_parts(blocks)) {
    add_converse_block(content, block);
  }
  return content;
}

void add_converse_message(TranscriptBuilder& builder, const Json& message) {
  Content said;
  for (const Json& block : content_parts(message["content"])) {
    if (const Json* call = block.find("toolUse")) {
      builder.add_call(required_text(*call, "toolUseId"), (*call)["name"].text(), (*call)["input"]);
    } else if (const Json* result = block.find("toolResult")) {
      builder.add_result(
          required_text(*result, "toolUseId"), converse_content((*result)["content"]),
          (*result)["status"].text() == "error" ? Outcome::failed : Outcome::succeeded);
    } else if (const Json* reasoning = block.find("reasoningContent")) {
      builder.add_thoughts((*reasoning)["reasoningText"]["text"].text());
    } else {
      add_converse_block(said, block);
    }
  }
  builder.add_message(required_text(message, "role"), std::move(said));
}

}  // namespace

bool is_bedrock(const Json& document) {
  return has_part(list_in(document, "messages"), [](const Json& block) {
    return block.members().size() == 1 && block.find("type") == nullptr;
  });
}

Transcript read_bedrock(const Json& document) {
  TranscriptBuilder builder;
  if (!document["system"].is_null()) {
    builder.add_message("system", converse_content(document["system"]));
  }
  for (const Json& tool : document["toolConfig"]["tools"].items()) {
    const Json& spec = tool["toolSpec"];
    builder.declare_tool(spec["name"], spec["description"], spec["inputSchema"]["json"]);
  }
  read_each(list_in(document, "messages"), "message",
            [&](const Json& message) { add_converse_message(builder, message); });
  return std::move(builder).finish();
}

}  // namespace perdure
