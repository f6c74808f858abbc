#include "runtime/service/transfer/target_server.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include <boost/describe/enum_from_string.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds time_to_answer = 30'000;
// A server sends nothing while it imports, and gives up an import whose client has left.
constexpr Milliseconds time_to_import = 3'600'000;
constexpr int tries_to_close = 4;
constexpr std::chrono::milliseconds pause_between_tries(100);

bool is_answered(const HttpResponse& response) {
  return response.ending == HttpResponse::Ending::complete;
}

// Null unless the request has succeeded.
Json result_field(const HttpResponse& response, const char* name) {
  return is_answered(response) && response.status == 200
             ? parse_json(response.body).value_or(Json())[name]
             : Json();
}

Error::Kind kind_of_status(int status) {
  if (status == 409) {
    return Error::Kind::owned;
  }
  return status >= 500 || status == 408 || status == 429 ? Error::Kind::failed
                                                         : Error::Kind::bad_input;
}

}  // namespace

TargetServer::TargetServer(const Requester& who, const MoveRequest& request)
    : who_(&who), request_(request), url_(request.url) {
  throw_if_refused(check_url(url_), "the target's URL: ");
  if (url_.find_first_of("?#") != std::string::npos) {
    throw bad_input("the target's URL is that of the server itself, without a query or a fragment");
  }
  url_.erase(url_.find_last_not_of('/') + 1);
  request_.token = trim(request.token);
  if (request_.token.empty() ||
      !std::ranges::all_of(request_.token, [](char c) { return c > ' ' && c <= '~'; })) {
    throw bad_input("a move needs the target server's token, which is ASCII without spaces",
                    ErrorCode::forbidden);
  }
}

std::string TargetServer::open(const std::string& agent) {
  if (fold_case(url_).starts_with("http:") && !is_loopback(url_host(url_))) {
    log_warning("the target's URL is not https, so its token and the session go unencrypted");
  }
  const Json fields = agent.empty() ? Json::Object() : Json::Object{{"agent", agent}};
  const HttpResponse response =
      post("", {.body = body_of(serialize(fields)), .timeout = time_to_answer});
  const Json ticket = result_field(response, "ticket");
  if (!is_ticket(ticket.text())) {
    throw error_in(response);
  }
  return ticket.text();
}

std::optional<TargetServer::Failure> TargetServer::send(const std::string& ticket, int bundle) {
  std::string query;
  for (const auto& [name, value] : {std::pair("agent", request_.agent), {"id", request_.id}}) {
    if (!value.empty()) {
      query += fmt::format("{}{}={}", query.empty() ? '?' : '&', name, percent_encoded(value));
    }
  }
  const auto size = static_cast<std::uint64_t>(lseek(bundle, 0, SEEK_END));
  lseek(bundle, 0, SEEK_SET);
  Requester reporter = *who_;
  reporter.progress = [&](std::uint64_t, std::uint64_t) {
    who_->progress(static_cast<std::uint64_t>(lseek(bundle, 0, SEEK_CUR)), size);
  };
  const Handle reporting = keep_reporting(reporter, loop_);
  const HttpResponse response =
      post("/" + ticket + "/bundle" + query,
           {.idle_timeout = time_to_import, .send_at_most_once = true, .file = bundle});
  who_->progress(size, size);
  if (result_field(response, "arrived").is_true()) {
    return std::nullopt;
  }
  // No status proves a refusal: a proxy may have given it after it had passed the bundle on.
  return Failure{error_in(response), response.ending != HttpResponse::Ending::unsent};
}

bool TargetServer::close(const std::string& ticket) {
  for (int tries = 0;; std::this_thread::sleep_for(pause_between_tries * (1 + tries))) {
    const HttpResponse response =
        post("/" + ticket + "/close", {.body = body_of("{}"), .timeout = time_to_answer});
    if (const Json arrived = result_field(response, "arrived"); arrived.is_bool()) {
      return arrived.is_true();
    }
    const Error::Kind kind = error_in(response).kind();
    if (kind == Error::Kind::bad_input ||
        (kind != Error::Kind::owned && ++tries == tries_to_close)) {
      throw error_in(response);
    }
  }
}

HttpResponse TargetServer::post(const std::string& path, HttpRequest request) {
  request.url = url_ + "/v1/moves" + path;
  request.headers.push_back({"Authorization", "Bearer " + request_.token});
  return await<HttpResponse>(
      loop_, [&](const auto& done) { return http_.send(std::move(request), done); });
}

// Most of the target's codes would bring advice that is about this store.
Error TargetServer::error_in(const HttpResponse& response) const {
  if (!is_answered(response)) {
    return {Error::Kind::failed, fmt::format("{} did not answer: {}", url_, response.problem)};
  }
  const Json error = parse_json(response.body).value_or(Json())["error"];
  const std::string& message = error["message"].text();
  ErrorCode code = ErrorCode::none;
  boost::describe::enum_from_string(error["code"].text().c_str(), code);
  if (response.status == 401) {
    code = ErrorCode::forbidden;
  } else if (code != ErrorCode::no_such_agent && code != ErrorCode::no_such_move &&
             code != ErrorCode::session_diverged) {
    code = ErrorCode::none;
  }
  const bool is_stranger =
      response.status < 400 || (response.status == 404 && code == ErrorCode::none);
  if (is_stranger) {
    return bad_input(
        fmt::format("{} does not answer as a Perdure server that takes moves (HTTP {})", url_,
                    response.status));
  }
  return {kind_of_status(response.status),
          fmt::format("{} answered {}{}", url_, response.status,
                      message.empty() ? "" : ": " + brief(message, 1000)),
          code};
}

}  // namespace perdure
