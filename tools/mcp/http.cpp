#include <algorithm>
#include <list>
#include <utility>

#include <fmt/format.h>

#include "support/log.hpp"
#include "support/net/server_events.hpp"
#include "support/text.hpp"
#include "tools/mcp/login.hpp"
#include "tools/mcp/transport.hpp"

namespace perdure {
namespace {

using Ending = McpReply::Ending;

constexpr Milliseconds usual_retry = 1000;
constexpr Milliseconds least_retry = 20;
constexpr int max_failed_resumptions = 3;
constexpr Milliseconds unawaited_timeout = 10'000;
constexpr std::size_t max_unawaited = 64;
constexpr Milliseconds closing_timeout = 1000;
constexpr std::size_t shown_body_bytes = 500;

bool is_event_stream(const HttpResponse& response) {
  return response.status / 100 == 2 &&
         fold_case(header_value(response, "content-type")).starts_with("text/event-stream");
}

std::string_view hint_for(int status) {
  if (status == 401) {
    return "; give it a valid key under `headers`, or else use `perdure mcp login`";
  }
  return status / 100 == 3 ? "; redirects are not followed, so name the final URL" : "";
}

// The answer to one request, over as many connections as it takes.
struct Stream {
  std::int64_t id = 0;
  bool is_notification = false;
  std::string token;  // That the request was sent with.
  EventStream events;
  int failures = 0;  // Of resumptions, in a row.
  Handle pending;
};

// A message that nothing waits for.
struct Unawaited {
  HttpRequest request;
  Handle transfer;
};

// If so, the request is sent again. So it must not be a tool's own complaint about some session, as
// an error that answers the request may be. The first words are those of the SDK's examples.
bool faults_session_id(std::string_view problem, bool answers_request) {
  std::string words = fold_case(problem);
  std::erase_if(words, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  const auto says = [&](const char* sign) { return words.find(sign) != std::string::npos; };
  return says("novalidsessionidprovided") ||
         (!answers_request && (says("sessionid") || says("invalidsession")));
}

class HttpTransport final : public McpTransport {
 public:
  explicit HttpTransport(const McpSite& site) : McpTransport(site), server_(filled_in(site)) {}
  HttpTransport(const HttpTransport&) = delete;
  HttpTransport& operator=(const HttpTransport&) = delete;

  ~HttpTransport() override {
    try {
      end_session();
    } catch (const std::exception& error) {
      log_debug(error.what());
    }
  }

  void close() override {
    enter(State::closed);
    listener_.pending.reset();
  }

  // No lock reaches another machine. A call's timeout stands in for one.
  bool claim(const std::string&) override { return true; }
  [[nodiscard]] bool serves(const std::string&) const override { return false; }

 private:
  [[nodiscard]] HttpRequest request_with(std::vector<Header> headers) const {
    if (!revision().empty()) {
      headers.push_back({"MCP-Protocol-Version", revision()});
    }
    if (!session_.empty()) {
      headers.push_back({"Mcp-Session-Id", session_});
    }
    if (!token().empty()) {
      headers.push_back({"Authorization", "Bearer " + token()});
    }
    for (const Header& given : server_.headers) {
      const auto same = [&](const Header& ours) {
        return fold_case(ours.name) == fold_case(given.name);
      };
      if (std::ranges::none_of(headers, same)) {
        headers.push_back(given);
      }
    }
    return {.url = server_.url, .headers = std::move(headers)};
  }

  [[nodiscard]] HttpRequest post_of(const Json& message, std::vector<Header> headers) const {
    headers.push_back({"Accept", "application/json, text/event-stream"});
    HttpRequest request = request_with(std::move(headers));
    request.body = body_of(serialize(message));
    return request;
  }

  Handle transmit(std::int64_t id, const McpRequest& request) override {
    std::vector<Header> headers;
    if (is_modern()) {
      headers = request.headers;
      headers.push_back({"Mcp-Method", request.method});
    } else if (request.method.starts_with("tools/")) {
      listen();
    }
    HttpRequest post = post_of(message_for(request, id, revision()), std::move(headers));
    post.send_at_most_once = request.method == "tools/call" && !request.harmless;
    post.may_wait = !post.send_at_most_once;
    auto stream = std::make_shared<Stream>(Stream{id, is_notification(request), token()});
    fetch(*stream, std::move(post), &HttpTransport::after_post);
    return stream;
  }

  void fetch(Stream& stream, HttpRequest request,
             void (HttpTransport::*next)(Stream&, const HttpResponse&)) {
    stream.events.reconnect();
    stream.pending = site().http->send(
        std::move(request),
        [this, &stream, next](const HttpResponse& response) { (this->*next)(stream, response); },
        [this, &stream](const HttpResponse& response, std::string_view bytes) {
          if (revision().empty() && response.status / 100 == 2) {
            session_ = header_value(response, "mcp-session-id");
          }
          if (is_event_stream(response)) {
            for (const std::string& data : stream.events.feed(bytes)) {
              receive(data);
            }
          }
        });
  }

  void fetch_events(Stream& stream, void (HttpTransport::*next)(Stream&, const HttpResponse&)) {
    std::vector<Header> headers = {{"Accept", "text/event-stream"}};
    if (!stream.events.last_id().empty()) {
      headers.push_back({"Last-Event-ID", stream.events.last_id()});
    }
    fetch(stream, request_with(std::move(headers)), next);
  }

  void after_post(Stream& stream, const HttpResponse& response) {
    const bool fine =
        response.ending == HttpResponse::Ending::complete && response.status / 100 == 2;
    if (fine && stream.is_notification) {
      settle(stream.id, {});
    } else if (fine && !is_event_stream(response)) {
      receive(response.body);
    }
    if (is_awaited(stream.id) && !(is_event_stream(response) && resume(stream, response))) {
      settle(stream.id, rejection_in(stream, response).value_or(failure_in(response)));
    }
  }

  [[nodiscard]] std::optional<McpReply> rejection_in(const Stream& stream,
                                                     const HttpResponse& response) const {
    const std::string challenge = challenge_in(response);
    const bool lacks_scope =
        response.status == 403 && challenge_parameter(challenge, "error") == "insufficient_scope";
    // Without a challenge, it is more likely to want a key in some header.
    const bool wants_token = response.status == 401 && !(challenge.empty() && stream.token.empty());
    if (!takes_login(server_) || !(wants_token || lacks_scope)) {
      return std::nullopt;
    }
    return McpReply{.ending = Ending::unauthorized,
                    .problem = fmt::format("HTTP status {}", response.status),
                    .rejection = {stream.token, challenge, lacks_scope}};
  }

  // Whatever goes wrong here, the request itself has arrived.
  void after_resumption(Stream& stream, const HttpResponse& response) {
    stream.failures = is_event_stream(response) ? 0 : stream.failures + 1;
    if (is_awaited(stream.id) && !resume(stream, response)) {
      settle(stream.id, {.ending = Ending::lost,
                         .problem = "its stream broke, and could not be resumed: " +
                                    failure_in(response).problem});
    }
  }

  // To a legacy server a broken stream is no cancellation: it keeps the rest for a GET.
  bool resume(Stream& stream, const HttpResponse& response) {
    if (is_modern() || stream.events.last_id().empty() || response.status / 100 == 4 ||
        response.ending == HttpResponse::Ending::too_large ||
        stream.failures >= max_failed_resumptions) {
      return false;
    }
    stream.pending = site().loop->after(
        std::max(stream.events.retry().value_or(usual_retry), least_retry),
        [this, &stream] { fetch_events(stream, &HttpTransport::after_resumption); });
    return true;
  }

  McpReply failure_in(const HttpResponse& response) {
    if (response.ending != HttpResponse::Ending::complete) {
      const bool unsent = response.ending == HttpResponse::Ending::unsent;
      return {.ending = unsent ? Ending::unsent : Ending::lost,
              .problem = response.problem,
              .shortage = response.shortage};
    }
    const std::vector<Json> messages = parse_messages(response.body);
    const bool has_error = !messages.empty() && !messages[0]["error"].is_null();
    if (response.status / 100 == 2 && !has_error) {
      return {.ending = Ending::lost, .problem = "its response ended without a reply"};
    }
    McpReply reply = has_error ? reply_in(messages[0]) : McpReply{.ending = Ending::refused};
    if (!has_error) {
      reply.problem =
          brief(to_utf8(redact(site().tools->secrets, response.body)), shown_body_bytes);
    }
    // The protocol has 404 for a session that is over, but many servers answer 400 and say so.
    if (!session_.empty() && (response.status == 404 ||
                              (response.status == 400 &&
                               fold_case(reply.problem).find("session") != std::string::npos))) {
      expired_ = response.status == 404 ||
                 faults_session_id(reply.problem, has_error && messages[0]["id"].is_number());
      reply.ending = expired_ ? Ending::stale : Ending::lost;
      close();
    } else if (response.status >= 500) {
      reply.ending = Ending::lost;
    }
    reply.problem =
        fmt::format("HTTP status {}{}{}{}", response.status, reply.problem.empty() ? "" : ": ",
                    reply.problem, hint_for(response.status));
    return reply;
  }

  // A legacy server may put its own requests on a stream that belongs to none of ours, and wait
  // for their answers before it gives one.
  void listen() {
    if (!listener_.pending && listener_.failures == 0) {
      fetch_events(listener_, &HttpTransport::after_listening);
    }
  }

  void after_listening(Stream&, const HttpResponse& response) {
    listener_.failures = response.status == 0 || is_event_stream(response) ? 0 : 1;
    listener_.pending.reset();
  }

  void tell(const Json& message) override {
    if (unawaited_.size() >= max_unawaited) {
      return;
    }
    const auto entry = unawaited_.insert(unawaited_.end(), {post_of(message, {})});
    entry->request.timeout = unawaited_timeout;
    entry->transfer = site().http->send(
        entry->request, [this, entry](const HttpResponse&) { unawaited_.erase(entry); });
  }

  // For a modern server, closing the stream is the cancellation.
  void cancel(std::int64_t id) override {
    if (!is_modern()) {
      tell(message_for(cancellation_of(id), 0, revision()));
    }
  }

  // The caller's loop may never run again, so what is left to say goes out on one of its own.
  void end_session() {
    listener_.pending.reset();
    std::vector<HttpRequest> requests;
    for (Unawaited& entry : std::exchange(unawaited_, {})) {
      requests.push_back(std::move(entry.request));
    }
    if (!session_.empty()) {
      requests.push_back(request_with({}));
      requests.back().method = "DELETE";
    }
    if (requests.empty() || expired_) {
      return;
    }
    EventLoop loop;
    HttpClient http(loop);
    bool late = false;
    const Handle timer = loop.after(closing_timeout, [&] { late = true; });
    for (HttpRequest& request : requests) {
      bool done = false;
      const Handle transfer =
          http.send(std::move(request), [&](const HttpResponse&) { done = true; });
      loop.run_until([&] { return done || late; });
    }
  }

  McpServer server_;
  std::string session_;
  bool expired_ = false;
  Stream listener_;
  std::list<Unawaited> unawaited_;
};

}  // namespace

std::shared_ptr<McpTransport> http_transport(const McpSite& site) {
  return std::make_shared<HttpTransport>(site);
}

}  // namespace perdure
