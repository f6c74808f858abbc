#include "tools/mcp/wire.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "support/text.hpp"
#include "support/version.hpp"

namespace perdure {
namespace {

constexpr std::string_view newest_legacy_revision = "2025-11-25";

Json client_info() { return Json::Object{{"name", "perdure"}, {"version", version()}}; }

Json capabilities() {
  return Json::Object{
      {"elicitation", Json::Object{{"form", Json::Object()}, {"url", Json::Object()}}}};
}

// Arguments that are repeated in headers.

constexpr const char* mark = "x-mcp-header";

bool is_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return is_alphanumeric(c) ||
           std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
  });
}

bool is_plain_type(const Json& type) {
  if (type.is_array()) {
    return std::ranges::all_of(
        type.items(), [](const Json& one) { return one.text() == "null" || is_plain_type(one); });
  }
  return type.text() == "string" || type.text() == "integer" || type.text() == "boolean";
}

bool holds_mark(const Json& value) {
  return value[mark].is_string() || std::ranges::any_of(value.items(), holds_mark) ||
         std::ranges::any_of(value.members(), holds_mark, &Json::Member::value);
}

Refusal check_marks(const Json& schema, std::set<std::string>& taken) {
  for (const auto& [keyword, value] : schema.members()) {
    if (keyword == mark) {
      if (!is_header_name(value.text()) || !taken.insert(fold_case(value.text())).second) {
        return fmt::format("its {} {} is not a header's name, or is there twice", mark,
                           serialize(value));
      }
      if (!is_plain_type(schema["type"])) {
        return fmt::format("its {} {} is not on a string, an integer or a boolean", mark,
                           serialize(value));
      }
    } else if (keyword == "properties") {
      for (const Json::Member& property : value.members()) {
        if (Refusal refusal = check_marks(property.value, taken)) {
          return refusal;
        }
      }
    } else if (keyword != "default" && keyword != "examples" && holds_mark(value)) {
      return fmt::format("it has an {} under {}", mark, keyword);
    }
  }
  return std::nullopt;
}

std::string encoded(const std::string& text) {
  const auto visible = [](unsigned char c) { return c >= ' ' && c <= '~'; };
  const bool plain = std::ranges::all_of(text, visible) && trim(text) == text &&
                     !(text.starts_with("=?base64?") && text.ends_with("?="));
  return plain ? text : fmt::format("=?base64?{}?=", to_base64(text));
}

// An integer may have been written as 42.0.
std::string spelled(const Json& value) {
  if (value.is_number() && value.digits().find_first_of(".eE") != std::string::npos) {
    return fmt::format("{:.0f}", value.number().value_or(0));
  }
  return as_text(value);
}

void add_marked(const Json& schema, const Json& arguments, std::vector<Header>& headers) {
  for (const auto& [name, property] : schema["properties"].members()) {
    const Json& value = arguments[name];
    if (value.is_object()) {
      add_marked(property, value, headers);
    } else if (!value.is_null() && is_header_name(property[mark].text())) {
      headers.push_back({"Mcp-Param-" + property[mark].text(), encoded(spelled(value))});
    }
  }
}

}  // namespace

bool is_legacy_revision(std::string_view revision) {
  return revision == newest_legacy_revision || revision == "2025-06-18" ||
         revision == "2025-03-26" || revision == "2024-11-05";
}

bool is_notification(const McpRequest& request) {
  return request.method.starts_with("notifications/");
}

Json message_for(const McpRequest& request, std::int64_t id, std::string_view revision) {
  Json message = Json::Object{{"jsonrpc", "2.0"}};
  Json params = request.params;
  if (!is_notification(request)) {
    message.set("id", id);
    if (revision == modern_revision) {
      Json meta = params["_meta"];
      meta.set("io.modelcontextprotocol/protocolVersion", revision);
      meta.set("io.modelcontextprotocol/clientInfo", client_info());
      meta.set("io.modelcontextprotocol/clientCapabilities", capabilities());
      params.set("_meta", std::move(meta));
    }
  }
  message.set("method", request.method);
  message.set("params", std::move(params));
  return message;
}

McpRequest initialize_request() {
  return {.method = "initialize",
          .params = Json::Object{{"protocolVersion", newest_legacy_revision},
                                 {"capabilities", capabilities()},
                                 {"clientInfo", client_info()}}};
}

McpRequest cancellation_of(std::int64_t id) {
  return {.method = "notifications/cancelled", .params = Json::Object{{"requestId", id}}};
}

std::vector<Json> parse_messages(std::string_view text) {
  text = without_byte_order_mark(text);
  std::optional<Json> parsed = parse_json(text);
  if (!parsed) {
    parsed = parse_json(mend_json(text, LoneSurrogate::replaced));
  }
  std::vector<Json> messages;
  if (parsed && parsed->is_array()) {
    messages = parsed->items();
  } else if (parsed) {
    messages.push_back(std::move(*parsed));
  }
  std::erase_if(messages, [](const Json& message) { return message["jsonrpc"].text() != "2.0"; });
  return messages;
}

McpReply reply_in(const Json& message) {
  if (const Json& error = message["error"]; !error.is_null()) {
    return {.ending = McpReply::Ending::refused,
            .value = error,
            .problem = error.is_object() ? fmt::format("{} (error {})", as_text(error["message"]),
                                                       as_text(error["code"]))
                                         : as_text(error)};
  }
  if (!message["result"].is_object()) {
    return {.ending = McpReply::Ending::lost, .problem = "its reply holds no result"};
  }
  return {.value = message["result"]};
}

Json response_to(const Json& request, const std::optional<Json>& result) {
  Json response = Json::Object{{"jsonrpc", "2.0"}, {"id", request["id"]}};
  if (result) {
    response.set("result", *result);
  } else {
    response.set("error",
                 Json::Object{{"code", method_not_found}, {"message", "Method not found"}});
  }
  return response;
}

Refusal check_header_marks(const Json& schema) {
  std::set<std::string> taken;
  return check_marks(schema, taken);
}

std::vector<Header> call_headers(const std::string& tool, const Json& schema,
                                 const Json& arguments) {
  std::vector<Header> headers = {{"Mcp-Name", encoded(tool)}};
  add_marked(schema, arguments, headers);
  return headers;
}

}  // namespace perdure
