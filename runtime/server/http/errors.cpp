#include "runtime/server/http/errors.hpp"

#include <map>
#include <utility>

#include <boost/describe/enum_to_string.hpp>

#include "support/error_codes.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

const Advice& rest_advice() {
  using enum ErrorCode;
  static const Advice advice = {
      {store_damaged, "stop the server, and copy what is sound with `perdure backup DIR`"},
      {store_in_use, "stop that process, and POST /v1/gc"},
      {no_such_session, "GET /v1/sessions lists those that there are"},
      {session_damaged,
       "POST /v1/verify finds what else is damaged, and DELETE /v1/sessions/{root} removes it"},
      {session_exists, "give another `id`, or first DELETE /v1/sessions/{session}"},
      {session_busy, "wait for it, or POST /v1/sessions/{session}/cancel"},
      {session_moved,
       "if the bundle was lost, POST /v1/sessions/{session}/export with `move` gives it again, and "
       "POST /v1/sessions/{session}/resume with `reclaim` takes the session back"},
      {session_diverged, "give another `id` to keep both, or first DELETE /v1/sessions/{session}"},
      {session_untrusted, "name a served `agent` in POST /v1/sessions/{session}/resume"},
      {is_subagent, "use /v1/sessions/{root}"},
      {another_task, "give another `id`, or POST /v1/sessions/{session}/messages"},
      {no_task, "give one as `message`"},
      {no_model, "give it `variables`"},
      {needs_agent, "name a served `agent` in POST /v1/sessions/{session}/resume"},
      {needs_functions, "that program has to attend it through POST /v1/runs or /v1/workers"},
      {agent_in_use, "resume without `agent`"},
      {missing_variable, "give '{variable}' under `variables`"},
      {call_in_doubt, "POST /v1/sessions/{session}/calls/{call}/settle says what became of it"},
      {call_changed, "GET /v1/sessions/{session} shows it as it is now"},
      {no_such_pin, "GET /v1/sessions/{session} lists them"},
      {no_such_ref, "GET /v1/sessions/{session}/explain lists those"},
      {turn_not_held, "GET /v1/sessions/{session}/explain lists those that it holds"},
      {no_scope, "give `scopes`, or an `agent` that reads some"},
      {nothing_to_forget, "give `ids`, or else `all`"}};
  return advice;
}

int status_of(const Error& error) {
  if (error.code() == ErrorCode::no_such_session || error.code() == ErrorCode::no_such_agent ||
      error.code() == ErrorCode::no_such_move) {
    return 404;
  }
  if (error.code() == ErrorCode::forbidden) {
    return 403;
  }
  static const std::map<Error::Kind, int> statuses = {
      {Error::Kind::bad_input, 400}, {Error::Kind::owned, 409}, {Error::Kind::unavailable, 503}};
  return statuses.contains(error.kind()) ? statuses.at(error.kind()) : 500;
}

Response response_to(const Error& error) {
  const int status = status_of(error);
  Json detail = error_body(status, error.what())["error"];
  if (error.code() != ErrorCode::none) {
    detail.set("code", boost::describe::enum_to_string(error.code(), ""));
  }
  Json::Object facts;
  for (const auto& [name, value] : error.facts()) {
    facts.push_back({name, value});
  }
  detail.set("facts", std::move(facts));
  if (std::string advice = advice_on(error, rest_advice()); !advice.empty()) {
    detail.set("advice", std::move(advice));
  }
  return {status, serialize(Json::Object{{"error", std::move(detail)}})};
}

}  // namespace

Json error_body(int status, const std::string& message) {
  static const std::map<int, const char*> types = {{401, "authentication_error"},
                                                   {403, "permission_error"},
                                                   {404, "not_found_error"},
                                                   {409, "conflict_error"}};
  const char* usual = status < 500 ? "invalid_request_error" : "server_error";
  const char* type = types.contains(status) ? types.at(status) : usual;
  return Json::Object{
      {"error",
       Json::Object{
           {"message", message}, {"type", type}, {"code", type}, {"facts", Json::Object()}}}};
}

Response error_response(int status, const std::string& message) {
  return {status, serialize(error_body(status, message))};
}

Response current_error() {
  try {
    throw;
  } catch (const HttpError& error) {
    Response response = error_response(error.status(), error.what());
    response.headers = error.headers();
    return response;
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    Response response =
        error != nullptr ? response_to(*error) : error_response(500, failure.what());
    if (response.status >= 500) {
      log_warning(failure.what());
    }
    return response;
  }
}

}  // namespace perdure
