#include <algorithm>

#include "runtime/transcripts/formats.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Content responses_content(const Json& parts) {
  Content content;
  for (const Json& part : content_parts(parts)) {
    const std::string& type = part["type"].text();
    if (is_among(type, {"input_text", "output_text", "text", "summary_text", "reasoning_text"})) {
      content.add_text(required_text(part, "text"));
    } else if (type == "refusal") {
      content.add_text(required_text(part, "refusal"));
    } else if (type == "input_image" || type == "computer_screenshot") {
      content.add_image(part["image_url"].text());
    } else {
      throw unreadable_part(part);
    }
  }
  return content;
}

// The first of these members that the item has.
const Json& first_member(const Json& item, std::initializer_list<std::string_view> keys) {
  const auto* key = std::ranges::find_if(keys, [&](auto name) { return !item[name].is_null(); });
  return item[key == keys.end() ? *keys.begin() : *key];
}

Content output_of_item(const Json& item) {
  const Json& output = first_member(item, {"output", "outputs", "results", "tools", "error"});
  const std::string& type = item["type"].text();
  if (type == "computer_call_output") {
    return responses_content(Json::Array(1, output));
  }
  if (type == "image_generation_call" && item["result"].is_string()) {
    Content image;
    image.add_image(item["result"].text());
    return image;
  }
  if (type == "program_output") {
    return {.text = required_text(item, "result")};
  }
  if (is_among(type, {"function_call_output", "custom_tool_call_output"})) {
    if (output.is_null()) {
      throw bad_input(R"(it lacks its "output")");
    }
    return output.is_array() ? responses_content(output) : Content{.text = as_text(output)};
  }
  return {.text = output.is_null() ? item["status"].text() : as_text(output)};
}

void add_call_item(TranscriptBuilder& builder, const Json& item) {
  const std::string& type = item["type"].text();
  const std::string& id = first_member(item, {"call_id", "id"}).text();
  const bool is_named = is_among(type, {"function_call", "custom_tool_call", "mcp_call"});
  builder.add_call(id, is_named ? item["name"].text() : type.substr(0, type.rfind('_')),
                   first_member(item, {"arguments", "input", "action", "actions", "operation",
                                       "queries", "code", "revised_prompt"}));
  // OpenAI's server runs these, and one item has both the call and what came of it.
  if (is_among(type, {"web_search_call", "file_search_call", "code_interpreter_call", "mcp_call",
                      "image_generation_call"})) {
    const bool has_failed = item["status"].text() == "failed" || !item["error"].is_null();
    builder.add_result(id, output_of_item(item), has_failed ? Outcome::failed : Outcome::succeeded);
  }
}

bool is_call_item(std::string_view type) {
  return is_among(
      type, {"function_call", "custom_tool_call", "local_shell_call", "shell_call",
             "apply_patch_call", "computer_call", "tool_search_call", "mcp_call", "web_search_call",
             "file_search_call", "code_interpreter_call", "image_generation_call", "program"});
}

}  // namespace

void add_responses_item(TranscriptBuilder& builder, const Json& item) {
  const std::string& type = item["type"].text();
  if (type == "message" || (type.empty() && item["role"].is_string())) {
    builder.add_message(required_text(item, "role"), responses_content(item["content"]));
  } else if (is_call_item(type)) {
    add_call_item(builder, item);
  } else if (type.ends_with("_call_output") ||
             is_among(type, {"tool_search_output", "program_output"})) {
    builder.add_result(first_member(item, {"call_id", "id"}).text(), output_of_item(item),
                       item["status"].text() == "failed" ? Outcome::failed : Outcome::succeeded);
  } else if (type == "reasoning") {
    for (const Json& part : item["summary"].items()) {
      builder.add_thoughts(part["text"].text());
    }
  } else if (type == "agent_message") {
    builder.add_note(responses_content(item["content"]));
  } else if (is_among(type, {"compaction", "compaction_summary", "context_compaction"})) {
    // Only OpenAI can read this summary, which is no loss while the turns themselves are there.
    if (!builder.has_reply()) {
      throw unreadable_part(item);
    }
  } else if (!is_among(type, {"mcp_list_tools", "mcp_approval_request", "mcp_approval_response",
                              "additional_tools", "compaction_trigger", "configuration_update",
                              "ghost_snapshot"})) {
    throw unreadable_part(item);
  }
}

bool is_responses_items(const Json& document) {
  const Json::Array& items = list_in(document, "messages");
  const auto is_no_message = [](const Json& item) {
    const std::string& type = item["type"].text();
    return is_call_item(type) || type.ends_with("_call_output") ||
           is_among(type, {"reasoning", "item_reference", "compaction"});
  };
  return (items.empty() && (!document["input"].is_null() || document["output"].is_array())) ||
         std::ranges::any_of(items, is_no_message) || has_part(items, [](const Json& part) {
           return is_among(part["type"].text(),
                           {"input_text", "output_text", "input_image", "input_file"});
         });
}

Transcript read_responses_items(const Json& document) {
  TranscriptBuilder builder;
  builder.add_instructions(document["instructions"].text());
  for (const Json& tool : document["tools"].items()) {
    builder.declare_tool(tool["name"], tool["description"], tool["parameters"]);
  }
  if (!document["previous_response_id"].is_null() || !document["conversation"].is_null()) {
    log_warning("the conversation's earlier items are on OpenAI's server, and are not imported");
  }
  const auto add = [&](const Json& item) { add_responses_item(builder, item); };
  read_each(list_in(document, "messages"), "item", add);
  if (document["input"].is_object()) {
    throw bad_input(R"(its "input" must be a string or a list of items)");
  }
  builder.add_user({.text = document["input"].text()});
  read_each(document["input"].items(), "input item", add);
  read_each(document["output"].items(), "output item", add);
  return std::move(builder).finish();
}

}  // namespace perdure
