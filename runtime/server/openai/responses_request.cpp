#include "runtime/server/openai/responses_request.hpp"

#include <utility>

#include <fmt/format.h>

#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "runtime/server/openai/decision_calls.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Json chat_content(const Json& content) {
  if (!content.is_array()) {
    return content;
  }
  Json::Array parts;
  for (const Json& part : content.items()) {
    const std::string& type = part["type"].text();
    if (type == "input_text" || type == "output_text" || type == "refusal") {
      parts.emplace_back(
          Json::Object{{"type", "text"}, {"text", part[type == "refusal" ? type : "text"]}});
    } else if (type == "input_image") {
      parts.emplace_back(Json::Object{{"type", "image_url"},
                                      {"image_url", Json::Object{{"url", part["image_url"]}}}});
    } else {
      throw bad_input(fmt::format(
          "a message can hold text and images, and no part of the type '{}'", brief(type, 40)));
    }
  }
  return parts;
}

// A message and a reference may leave theirs out.
std::string item_type(const Json& item) {
  if (item["type"].is_string()) {
    return item["type"].text();
  }
  if (!item["role"].is_string() && !item["id"].is_string()) {
    throw bad_input("each item of input needs a type, or a role");
  }
  return item["role"].is_string() ? "message" : "item_reference";
}

// Chat Completions has one message where Responses has an item for each text and each call.
class ItemReader {
 public:
  explicit ItemReader(ChatContext& context) : context_(&context) {}

  void add(const Json& item) {
    const std::string type = item_type(item);
    std::optional<BookmarkedId> id = read_id(item["id"].text());
    if (id) {
      context_->clue = id->bookmark;
    }
    if (type == "message") {
      add_message(item["role"].text(), chat_content(item["content"]));
    } else if (type == "function_call") {
      add_call(item["call_id"], item);
    } else if (type == "mcp_approval_request") {
      add_call(item["id"], item);
    } else if (type == "function_call_output") {
      add_result(item["call_id"], chat_content(item["output"]));
    } else if (type == "mcp_approval_response") {
      const Json& request = item["approval_request_id"];
      add_result(request,
                 decision_result(request.text(), item["approve"].is_true(), item["reason"].text()));
    } else if (type == "item_reference") {
      follow(id ? id->bookmark : bookmark_of_response(item["id"].text()));
    } else if (type != "reasoning") {
      throw bad_input(fmt::format("input cannot hold an item of the type '{}'", brief(type, 40)));
    }
  }

  void add_message(const std::string& role, Json content) {
    if (role == "assistant") {
      text_ += content_text(content);
      has_reply_ = true;
      return;
    }
    end_reply();
    const bool instructs = role == "system" || role == "developer";
    opening_ += instructs && opening_ == messages_.size() ? 1 : 0;
    messages_.emplace_back(Json::Object{{"role", role}, {"content", std::move(content)}});
  }

  [[nodiscard]] Json::Array take() {
    end_reply();
    if (messages_.size() == opening_ && !context_->follows) {
      throw bad_input("input needs a message, unless there is a previous_response_id");
    }
    return std::move(messages_);
  }

 private:
  void add_call(const Json& id, const Json& item) {
    calls_.emplace_back(Json::Object{
        {"id", id},
        {"function", Json::Object{{"name", item["name"]}, {"arguments", item["arguments"]}}}});
    has_reply_ = true;
  }

  void add_result(const Json& id, Json content) {
    end_reply();
    messages_.emplace_back(
        Json::Object{{"role", "tool"}, {"tool_call_id", id}, {"content", std::move(content)}});
  }

  // The session has all up to the response that the item belongs to.
  void follow(Bookmark round) {
    end_reply();
    messages_.resize(opening_);
    context_->follows = std::move(round);
  }

  void end_reply() {
    if (std::exchange(has_reply_, false)) {
      messages_.emplace_back(Json::Object{{"role", "assistant"},
                                          {"content", std::exchange(text_, {})},
                                          {"tool_calls", std::exchange(calls_, {})}});
    }
  }

  ChatContext* context_;
  Json::Array messages_;
  std::size_t opening_ = 0;  // The system messages at the start.
  bool has_reply_ = false;
  std::string text_;
  Json::Array calls_;
};

Json::Array chat_messages(const Json& body, ChatContext& context) {
  ItemReader reader(context);
  if (!body["instructions"].text().empty()) {
    reader.add_message("system", body["instructions"]);
  }
  if (body["input"].is_string()) {
    reader.add_message("user", body["input"]);
  }
  for (const Json& item : body["input"].items()) {
    reader.add(item);
  }
  return reader.take();
}

Json chat_function(const Json& function) {
  return Json::Object{{"type", "function"}, {"function", function}};
}

Json::Array chat_tools(const Json& tools, Json::Array& asks_by) {
  Json::Array functions;
  for (const Json& tool : tools.items()) {
    const std::string& type = tool["type"].text();
    if (type == "function" && !tool["name"].text().empty()) {
      functions.push_back(chat_function(tool));
      if (is_decision_function(tool["name"].text())) {
        asks_by.push_back(tool["name"]);
      }
    } else if (type == "mcp" && tool["server_label"].text() == server_label) {
      asks_by.emplace_back("mcp");
    } else {
      throw bad_input(fmt::format(
          "tools can hold functions with a name, and the MCP server with the label '{}' for "
          "approvals; any other tool, such as this '{}', goes in the agent's file",
          server_label, brief(type, 40)));
    }
  }
  return functions;
}

Json chat_tool_choice(const Json& choice) {
  if (choice["type"].text() != "allowed_tools") {
    return choice["type"].text() == "function" ? chat_function(choice) : choice;
  }
  Json::Array tools;
  for (const Json& tool : choice["tools"].items()) {
    tools.push_back(chat_function(tool));
  }
  return Json::Object{{"allowed_tools", Json::Object{{"mode", choice["mode"]}, {"tools", tools}}}};
}

}  // namespace

Bookmark bookmark_of_response(const std::string& id) {
  std::optional<BookmarkedId> read = read_id(id);
  if (!read || read->kind != "resp") {
    throw unknown_bookmark(brief(id, 80));
  }
  return std::move(read->bookmark);
}

ChatRequest read_responses_request(const ApiCall& call) {
  const Json& body = call.fields;
  for (const char* key : {"conversation", "prompt"}) {
    if (!body[key].is_null()) {
      throw bad_input(fmt::format(
          "this server has no {}s; use previous_response_id, and the agent's role", key));
    }
  }
  ChatContext context{.field = "input"};
  if (body["previous_response_id"].is_string()) {
    context.follows = bookmark_of_response(body["previous_response_id"].text());
  }
  Json::Array asks_by;
  Json chat;
  for (const char* key : {"model", "temperature", "top_p", "parallel_tool_calls", "user",
                          "safety_identifier", "metadata"}) {
    set_given(chat, key, body[key]);
  }
  set_given(chat, "max_tokens", body["max_output_tokens"]);
  set_given(chat, "reasoning_effort", body["reasoning"]["effort"]);
  const Json& format = body["text"]["format"];
  chat.set("response_format", Json::Object{{"type", format["type"]}, {"json_schema", format}});
  chat.set("tools", chat_tools(body["tools"], asks_by));
  chat.set("tool_choice", chat_tool_choice(body["tool_choice"]));
  chat.set("messages", chat_messages(body, context));

  ChatRequest request = read_chat_request(call, chat, context);
  Json echo = Json::Object{{"asks_by", std::move(asks_by)}};
  for (const char* key :
       {"previous_response_id", "background", "temperature", "top_p", "max_output_tokens",
        "parallel_tool_calls", "tool_choice", "text", "metadata", "user", "safety_identifier"}) {
    set_given(echo, key, body[key]);
  }
  request.history.exchange.echo = serialize(echo);
  return request;
}

}  // namespace perdure
