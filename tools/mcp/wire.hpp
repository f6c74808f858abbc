#pragma once

// MCP's messages, whatever carries them. "Modern" is the revision 2026-07-28, where each request
// stands alone. "Legacy" is those before it, which begin with `initialize`. The functions are pure.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {

inline constexpr std::string_view modern_revision = "2026-07-28";

[[nodiscard]] bool is_legacy_revision(std::string_view revision);

inline constexpr std::int64_t method_not_found = -32601;
inline constexpr std::int64_t invalid_params = -32602;
inline constexpr std::int64_t header_mismatch = -32020;

inline constexpr std::string_view elicitation_method = "elicitation/create";

// Gives a server the result for its form. Call it at most once, and only before the reply.
using Respond = std::function<void(const Json& result)>;

struct McpRequest {
  std::string method;
  Json params = Json::Object();
  std::vector<Header> headers;  // What a modern server over HTTP wants to see of the parameters.
  bool harmless = false;        // It is a call whose effect is `none`.
  // For a call. A legacy server holds it open while it waits for a form, one at a time.
  std::function<void(const Json& form, Respond respond)> on_form;
};

// A server has turned a request away for want of a valid token.
struct Rejection {
  std::string token;      // The one that was sent, if any.
  std::string challenge;  // WWW-Authenticate.
  bool lacks_scope = false;
};

struct McpReply {
  enum class Ending {
    answered,
    refused,  // An error of JSON-RPC, or an HTTP status of 3xx or 4xx.
    unsent,
    unauthorized,  // The server did not take it, and wants a login.
    stale,         // The server did not take it, since the connection is over. A new one may serve.
    lost,          // It may have acted.
  };
  Ending ending = Ending::answered;
  Json value;             // The result, or the error if there is one.
  std::string problem;    // Unless answered: what went wrong, for a person. Not yet redacted.
  bool shortage = false;  // It is unsent only since descriptors or processes ran out.
  Rejection rejection;    // If unauthorized.
};

[[nodiscard]] bool is_notification(const McpRequest& request);

// The message that carries `request` in this revision.
[[nodiscard]] Json message_for(const McpRequest& request, std::int64_t id,
                               std::string_view revision);

[[nodiscard]] McpRequest initialize_request();
[[nodiscard]] McpRequest cancellation_of(std::int64_t id);

// The JSON-RPC messages in `text`: none, one, or a batch. Broken Unicode becomes U+FFFD, as servers
// cut strings in the middle of a character.
[[nodiscard]] std::vector<Json> parse_messages(std::string_view text);

// What a message with a `result` or an `error` says.
[[nodiscard]] McpReply reply_in(const Json& message);

// The message that answers a legacy server's request. Without a result, it says that we do not
// offer the method.
[[nodiscard]] Json response_to(const Json& request, const std::optional<Json>& result);

// The protocol has a client leave out a tool whose `x-mcp-header` marks break its rules.
[[nodiscard]] Refusal check_header_marks(const Json& schema);

// Over HTTP, a modern server has a call's name repeated in a header, and the arguments that its
// schema marks with `x-mcp-header`.
[[nodiscard]] std::vector<Header> call_headers(const std::string& tool, const Json& schema,
                                               const Json& arguments);

}  // namespace perdure
