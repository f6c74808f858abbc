#pragma once

// A request and the way to answer it, as the HTTP server hands them to a handler.

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/json.hpp"
#include "support/net/http.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"

namespace perdure {

struct Request {
  std::string method;
  std::string target;           // The path and the query, as they were sent.
  std::vector<Header> headers;  // With names in lower case.
  std::string body;
  Descriptor upload;       // If `admit` opens this, the body goes here instead.
  bool is_framed = false;  // It came over a lasting connection, which carries no files.
};

// Empty if absent. `name` is in lower case.
[[nodiscard]] std::string header_value(const Request& request, std::string_view name);

struct Response {
  int status = 200;
  std::string body;
  std::string type = "application/json";
  std::vector<Header> headers;
};

// The way back to one client. It lives until a whole response has left or the client has, and never
// ends inside one of its own functions. Whatever comes after the end of a response is ignored.
class Reply {
 public:
  virtual ~Reply() = default;

  virtual void send(Response response) = 0;
  virtual void send_file(Response head, Descriptor file) = 0;

  // Server-sent events. `on_drained` is called whenever all that was written has left.
  virtual void open_stream(std::vector<Header> headers, std::function<void()> on_drained) = 0;
  virtual void write(std::string_view bytes) = 0;
  virtual void end_stream() = 0;
  [[nodiscard]] virtual std::size_t backlog() const = 0;

  // Accepts a WebSocket's handshake. The client's further requests then come as frames.
  virtual void upgrade(const Request& handshake) = 0;

  // Dropped when this is. A callback that such a handle guards can refer to the Reply.
  virtual void keep(Handle work) = 0;

  std::function<void(const Response&)> on_send;  // If set, sees what send() is given.
  std::vector<Header> further_headers;           // For whatever response there comes to be.
};

// For Reply::write.
[[nodiscard]] std::string server_event(std::string_view name, const Json& data);

using RequestHandler = std::function<void(Request, Reply&)>;

// A response that refuses a request, or what is to answer it once its body has arrived.
using Admission = std::variant<Response, RequestHandler>;

// None of them may throw.
struct HttpHandlers {
  // Is given the head alone. No more is read until it calls `decided`, now or later, which it may
  // do for as long as the Reply lives.
  std::function<void(Request&, Reply&, std::function<void(Admission)> decided)> admit;

  std::function<void(int status)> on_status;
};

}  // namespace perdure
