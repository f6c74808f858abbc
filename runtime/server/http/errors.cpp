#include "runtime/server/http/errors.hpp"

#include <map>

#include "support/log.hpp"

namespace perdure {

Json error_body(int status, const std::string& message) {
  static const std::map<int, const char*> types = {{401, "authentication_error"},
                                                   {403, "permission_error"},
                                                   {404, "not_found_error"},
                                                   {409, "conflict_error"}};
  const char* usual = status < 500 ? "invalid_request_error" : "server_error";
  return Json::Object{
      {"error", Json::Object{{"message", message},
                             {"type", types.contains(status) ? types.at(status) : usual}}}};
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
    const Error::Kind kind = error != nullptr ? error->kind() : Error::Kind::failed;
    if (kind == Error::Kind::bad_input || kind == Error::Kind::owned) {
      return error_response(kind == Error::Kind::owned ? 409 : 400, failure.what());
    }
    log_warning(failure.what());
    return error_response(kind == Error::Kind::unavailable ? 503 : 500, failure.what());
  }
}

void answer_errors(Reply& reply, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception&) {
    Response response = current_error();
    reply.write("event: error\ndata: " + response.body + "\n\n");  // If a stream has begun.
    reply.end_stream();
    reply.send(std::move(response));
  }
}

}  // namespace perdure
