#include "runtime/server/openai/completion_errors.hpp"

#include <utility>

#include <boost/describe/enum_to_string.hpp>
#include <fmt/core.h>

#include "runtime/server/http/errors.hpp"
#include "runtime/service/chat/exchange.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {
namespace {

constexpr int needs_a_person = 422;
constexpr int busy = 423;
constexpr int failed_after_calls = 424;

int status_for(const Session& session) {
  const Status status = status_of(session);
  if (status == Status::waiting || status == Status::cancelled || status == Status::moved) {
    return needs_a_person;
  }
  if (!is_safe_to_repeat(session)) {
    return failed_after_calls;
  }
  return status == Status::failed ? 502 : 503;
}

}  // namespace

Response unanswered_response(const Requester& who, const std::string& id,
                             const std::string& failure) {
  const SessionView view = view_session(who, {id});
  const std::string state = boost::describe::enum_to_string(view.status, "");
  const int status = status_for(current_state(find_session(who.storage, id)));
  Json error = error_body(status, fmt::format("session {} is {}: {}{}", id, state,
                                              view.reason.value_or(""), failure))["error"];
  // Why a call waits is left out, as that can name a call of another user's session.
  Json::Array waiting;
  for (const CallView& call : view.waiting) {
    waiting.emplace_back(
        Json::Object{{"call", call.call}, {"tool", call.tool}, {"arguments", call.arguments}});
  }
  error.set("code", waiting.empty() ? state : "approval_required");
  error.set("session", id);
  error.set("waiting", std::move(waiting));
  return {status,
          serialize(Json::Object{{"error", error}}),
          "application/json",
          {{"X-Perdure-Session", id}, {"X-Should-Retry", status == 503 ? "true" : "false"}}};
}

void send_chat_error(Reply& reply, Response response) {
  reply.write("data: " + response.body + "\n\n");
  reply.end_stream();
  reply.send(std::move(response));
}

Response current_chat_error() {
  try {
    throw;
  } catch (const HttpError&) {
    return current_error();
  } catch (const std::exception&) {
    Response response = current_error();
    if (response.status == 409 || response.status >= 500) {
      // Some clients take the status of an error in a stream from its type.
      response.status = response.status == 409 ? busy : failed_after_calls;
      Json error = parse_stored_json(response.body)["error"];
      error.set("type", "invalid_request_error");
      error.set("code", error["code"] == Json("server_error") ? Json("failed") : error["code"]);
      response.body = serialize(Json::Object{{"error", error}});
    }
    return response;
  }
}

}  // namespace perdure
