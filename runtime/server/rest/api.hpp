#pragma once

// What the handlers of the API's operations share.

#include <map>

#include "runtime/host/fleet.hpp"
#include "runtime/server/http/errors.hpp"
#include "runtime/server/rest/client_tool_bridge.hpp"
#include "runtime/server/telemetry/metrics.hpp"
#include "runtime/service/views/report_parts.hpp"

namespace perdure {

struct Backend {
  const OpenStore& storage;
  Host& host;
  Fleet& fleet;
  ClientToolBridge& client_tools;
  Metrics& metrics;
  int jobs = 0;  // Commands that run in processes of their own.
};

// A request that fits its operation's description. A session that its path names exists.
struct ApiCall {
  Backend& backend;
  Request& request;
  Reply& reply;
  Json parameters;
  Json body;
  std::string id;   // Of the session in its path.
  std::string key;  // A hash of its Idempotency-Key, or empty.
};

// By operationId. A handler answers through `reply`, now or later, or throws.
using ApiHandlers = std::map<std::string, void (*)(ApiCall&)>;

[[nodiscard]] ApiHandlers site_handlers();
[[nodiscard]] ApiHandlers steering_handlers();
[[nodiscard]] ApiHandlers run_handlers();
[[nodiscard]] ApiHandlers reading_handlers();
[[nodiscard]] ApiHandlers event_handlers();
[[nodiscard]] ApiHandlers job_handlers();
[[nodiscard]] ApiHandlers openai_handlers();
[[nodiscard]] ApiHandlers memory_handlers();

inline void send_json(Reply& reply, const Json& body, int status = 200) {
  reply.send({status, serialize(body)});
}

// For a number that fits its schema, which also lets 1.0 pass. Nothing if it is absent.
[[nodiscard]] inline std::optional<int> whole_number(const Json& value) {
  return value.is_number() ? std::optional(static_cast<int>(value.number().value_or(0)))
                           : std::nullopt;
}

// A parameter that is required or has a default.
[[nodiscard]] int number(const ApiCall& call, std::string_view name);

[[nodiscard]] Log log_of(const ApiCall& call);

// Both throw an HttpError if there is no such one.
void require_known(const OpenStore& storage, const std::string& id);
[[nodiscard]] const ServedAgent& served_agent(const ApiCall& call, const std::string& name);

// For a session that the client has not named. The same Idempotency-Key gives the same id.
[[nodiscard]] std::string new_session_id(const ApiCall& call);

// `next` is the `after` of the next page, and null on the last.
void send_page(const ApiCall& call, const Json& items, const Json& next);

// The same for a list whose items have cursors.
void send_listed(const ApiCall& call, const std::function<Json(const Page&)>& list);

}  // namespace perdure
