#include "tools/mcp/wire.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "support/surrogates.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace perdure {
namespace {

Json client_info() { return Json::Object{{"name", "perdure"}, {"version", version()}}; }

// A server that is told of forms may use them in place of acting, so it is told only where we
// could accept one.
Json capabilities(bool harmless) {
  Json offered = Json::Object();
  if (harmless) {
    offered.set("elicitation", Json::Object{{"form", Json::Object()}});
  }
  return offered;
}

// Nothing unless the form has defaults, and they are all that it requires.
std::optional<Json> defaults_of(const Json& schema) {
  Json::Object defaults;
  for (const auto& [name, field] : schema["properties"].members()) {
    if (const Json* value = field.find("default")) {
      defaults.push_back({name, *value});
    }
  }
  Json content = std::move(defaults);
  const auto given = [&](const Json& name) { return content.find(name.text()) != nullptr; };
  if (content.members().empty() || !std::ranges::all_of(schema["required"].items(), given)) {
    return std::nullopt;
  }
  return content;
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
      params.set("_meta", Json::Object{{"io.modelcontextprotocol/protocolVersion", revision},
                                       {"io.modelcontextprotocol/clientInfo", client_info()},
                                       {"io.modelcontextprotocol/clientCapabilities",
                                        capabilities(request.harmless)}});
    }
  }
  message.set("method", request.method);
  message.set("params", std::move(params));
  return message;
}

McpRequest initialize_request(bool harmless) {
  return {.method = "initialize",
          .params = Json::Object{{"protocolVersion", newest_legacy_revision},
                                 {"capabilities", capabilities(harmless)},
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

std::optional<Json> result_for(const Json& request, bool harmless) {
  const std::string& method = request["method"].text();
  if (method == "ping") {
    return Json::Object();
  }
  if (method != "elicitation/create") {
    return std::nullopt;
  }
  const std::optional<Json> content =
      harmless ? defaults_of(request["params"]["requestedSchema"]) : std::nullopt;
  if (!content) {
    return Json::Object{{"action", "decline"}};
  }
  return Json::Object{{"action", "accept"}, {"content", *content}};
}

Json response_to(const Json& request, bool harmless) {
  Json response = Json::Object{{"jsonrpc", "2.0"}, {"id", request["id"]}};
  if (std::optional<Json> result = result_for(request, harmless)) {
    response.set("result", std::move(*result));
  } else {
    response.set("error",
                 Json::Object{{"code", method_not_found}, {"message", "Method not found"}});
  }
  return response;
}

}  // namespace perdure
