#include "runtime/server/http/server.hpp"

#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include "runtime/server/http/errors.hpp"
#include "runtime/server/http/frames.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t max_buffered_bytes = std::size_t{512} << 20U;  // Of all bodies at once.
constexpr std::uint64_t max_upload_bytes = std::uint64_t{16} << 30U;

constexpr Milliseconds head_patience = 30'000;   // For a whole head, idle time before it included.
constexpr Milliseconds piece_patience = 30'000;  // For each piece of a body, in either direction.
constexpr Milliseconds linger = 2000;
constexpr Milliseconds heartbeat = 15'000;
constexpr std::size_t piece_bytes = std::size_t{64} << 10U;

// What a connection has yet to send: bytes in memory, and then perhaps a file.
class SendQueue {
 public:
  void push(std::string_view bytes) { waiting_ += bytes; }
  void end_with(Descriptor file) {
    file_ = std::move(file);
    lseek(file_.get(), 0, SEEK_SET);
  }

  // At most `most` bytes from the front, or nothing once all has left. They stay where they are
  // until the next call, whatever is pushed meanwhile.
  [[nodiscard]] std::string_view next(std::size_t most) {
    if (sent_ == leaving_.size()) {
      leaving_ = std::exchange(waiting_, {});
      sent_ = 0;
    }
    if (leaving_.empty() && file_) {
      leaving_.resize(most);
      leaving_.resize(std::max<ssize_t>(read(file_.get(), leaving_.data(), most), 0));
    }
    if (leaving_.empty()) {
      file_ = {};
    }
    return std::string_view(leaving_).substr(sent_, most);
  }
  void note_sent(std::size_t bytes) { sent_ += bytes; }

  // Of what is in memory.
  [[nodiscard]] std::size_t size() const { return waiting_.size() + leaving_.size() - sent_; }

 private:
  std::string waiting_;
  std::string leaving_;
  std::size_t sent_ = 0;  // Of leaving_.
  Descriptor file_;
};

class Connection;

// What the connections of one listener share. All of them are closed before it goes.
struct Connections {
  EventLoop* loop = nullptr;
  HttpHandlers handlers;
  std::list<std::shared_ptr<Connection>> open;  // Those that have waited longest come first.
  std::size_t buffered = 0;                     // The bytes of all bodies in memory.
};

// Reads one client's requests in turn, within the limits on their size and time, and sends what the
// handlers answer.
// Each completion holds the connection, and does nothing once that is closed.
class Connection final : public Reply, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Connections& all, tcp::socket socket) : all_(&all), socket_(std::move(socket)) {}

  void start() {
    place_ = all_->open.insert(all_->open.end(), shared_from_this());
    await_head();
  }

  [[nodiscard]] bool is_idle() const { return stage_ == Stage::head || stage_ == Stage::lingering; }

  void close() {
    if (std::exchange(stage_, Stage::closed) != Stage::closed) {
      const auto self = shared_from_this();
      error_code ignored;
      static_cast<void>(socket_.close(ignored));
      timer_.reset();
      release();
      all_->open.erase(place_);
    }
  }

  void send(Response response) override {
    if (stage_ == Stage::handling || stage_ == Stage::body) {
      if (on_send) {
        on_send(response);
      }
      send_head(response, fmt::format("Content-Length: {}", response.body.size()), Stage::sending);
      push(is_head_ ? "" : response.body);
    }
  }

  void send_file(Response head, Descriptor file) override {
    if (stage_ == Stage::handling) {
      send_head(head, fmt::format("Content-Length: {}", lseek(file.get(), 0, SEEK_END)),
                Stage::sending);
      queue_.end_with(std::move(file));
    }
  }

  void open_stream(std::vector<Header> headers, std::function<void()> on_drained) override {
    if (stage_ == Stage::handling) {
      on_drained_ = std::move(on_drained);
      headers.push_back({"X-Accel-Buffering", "no"});
      send_head({200, "", "text/event-stream", std::move(headers)}, "Transfer-Encoding: chunked",
                Stage::streaming);
    }
  }

  void write(std::string_view bytes) override {
    if (stage_ == Stage::streaming && !bytes.empty()) {
      push(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes));
    }
  }

  void end_stream() override {
    if (stage_ == Stage::streaming) {
      stage_ = Stage::sending;
      push("0\r\n\r\n");
    }
  }

  [[nodiscard]] std::size_t backlog() const override { return queue_.size(); }

  // It stays among those that are open, so that it counts towards their limit and ends with them.
  void upgrade(const Request& handshake) override {
    if (stage_ == Stage::handling) {
      stage_ = Stage::upgraded;
      error_code ignored;
      static_cast<void>(socket_.cancel(ignored));
      keep(serve_frames(*all_->loop, std::move(socket_), handshake, all_->handlers,
                        [this] { close(); }));
    }
  }

  void keep(Handle work) override { work_.push_back(std::move(work)); }

 private:
  enum class Stage { head, body, handling, streaming, sending, upgraded, lingering, closed };

  auto then(void (Connection::*next)(error_code, std::size_t)) {
    return [self = shared_from_this(), next](error_code error, std::size_t bytes) {
      if (self->stage_ != Stage::closed) {
        ((*self).*next)(error, bytes);
      }
    };
  }

  void close_after(Milliseconds patience) {
    timer_ = all_->loop->after(patience, [this] { close(); });
  }

  void release() {
    all_->buffered -= std::exchange(buffered_, 0);
    on_send = {};
    further_headers.clear();
    on_drained_ = {};
    request_ = {};
    handler_ = {};
    std::exchange(work_, {}).clear();
  }

  void await_head() {
    stage_ = Stage::head;
    all_->open.splice(all_->open.end(), all_->open, place_);
    parser_.emplace();
    parser_->header_limit(max_head_bytes);
    parser_->body_limit(max_upload_bytes);
    close_after(head_patience);
    http::async_read_header(socket_, buffer_, *parser_, then(&Connection::on_head));
  }

  // What is left of the request is never read, so the connection cannot be used again.
  void refuse(Response response) {
    stage_ = Stage::body;
    reusable_ = false;
    send(std::move(response));
  }

  void refuse(error_code error) {
    if (error == http::error::body_limit) {
      refuse(error_response(413, "a body holds at most 32 MiB, and a bundle 16 GiB"));
    } else if (error == http::error::header_limit) {
      refuse(error_response(431, "a request's head holds at most 16 KiB"));
    } else if (error.category() == make_error_code(http::error::bad_method).category() &&
               error != http::error::end_of_stream) {
      refuse(error_response(400, "this is not HTTP/1.1: " + error.message()));
    } else {
      close();
    }
  }

  void on_head(error_code error, std::size_t) {
    if (error) {
      refuse(error);
      return;
    }
    const auto& head = parser_->get();
    request_ = {std::string(head.method_string()), std::string(head.target())};
    for (const auto& field : head) {
      request_.headers.push_back(
          {fold_case(std::string(field.name_string())), std::string(field.value())});
    }
    is_head_ = head.method() == http::verb::head;
    reusable_ = head.keep_alive() && head.version() == 11;
    stage_ = Stage::body;
    all_->handlers.admit(request_, *this, [this](Admission admission) { go_on(admission); });
  }

  void go_on(Admission& admission) {
    if (auto* refusal = std::get_if<Response>(&admission)) {
      refuse(std::move(*refusal));
    } else if (!request_.upload && parser_->content_length().value_or(0) > max_body_bytes) {
      refuse(http::error::body_limit);
    } else {
      handler_ = std::get<RequestHandler>(std::move(admission));
      if (fold_case(header_value(request_, "expect")) == "100-continue") {
        push("HTTP/1.1 100 Continue\r\n\r\n");
      }
      read_body();
    }
  }

  void read_body() {
    if (parser_->is_done()) {
      piece_ = std::string();
      stage_ = Stage::handling;
      timer_.reset();
      watch_for_hang_up();
      std::exchange(handler_, {})(std::exchange(request_, {}), *this);
      return;
    }
    piece_.resize(
        std::min<std::uint64_t>(piece_bytes, parser_->content_length().value_or(piece_bytes)));
    buffer_.reserve(piece_.size());
    parser_->get().body() = {.data = piece_.data(), .size = piece_.size()};
    close_after(piece_patience);
    http::async_read(socket_, buffer_, *parser_, then(&Connection::on_piece));
  }

  void on_piece(error_code error, std::size_t) {
    const std::string_view piece(piece_.data(), piece_.size() - parser_->get().body().size);
    if (error && error != http::error::need_buffer) {
      refuse(error);
    } else if (request_.upload) {
      store(piece);
    } else if (request_.body.size() + piece.size() > max_body_bytes) {
      refuse(http::error::body_limit);
    } else if (request_.body.size() >= piece_bytes && all_->buffered > max_buffered_bytes) {
      refuse(error_response(429, "too many large bodies are arriving at once"));
    } else {
      request_.body += piece;
      buffered_ += piece.size();
      all_->buffered += piece.size();
      read_body();
    }
  }

  void store(std::string_view piece) {
    try {
      write_all(request_.upload.get(), "the upload", piece);
    } catch (const Error& error) {
      refuse(error_response(507, error.what()));
      return;
    }
    read_body();
  }

  // A client that waits for its response sends nothing, so what can be read is the end.
  void watch_for_hang_up() {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](error_code error) {
      char byte = 0;
      if (error || (self->stage_ != Stage::handling && self->stage_ != Stage::streaming)) {
        return;
      }
      const ssize_t count = recv(self->socket_.native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) {
        self->watch_for_hang_up();
      } else if (count <= 0) {
        self->close();
      }
    });
  }

  void send_head(const Response& response, const std::string& framing, Stage next) {
    stage_ = next;
    all_->handlers.on_status(response.status);
    // A 204 has no content, and HTTP forbids it a length.
    const std::string content =
        response.status == 204 ? ""
                               : fmt::format("Content-Type: {}\r\n{}\r\n", response.type, framing);
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\n{}Cache-Control: no-store\r\n"
        "X-Content-Type-Options: nosniff\r\n{}",
        response.status, std::string(obsolete_reason(static_cast<http::status>(response.status))),
        content, reusable_ ? "" : "Connection: close\r\n");
    further_headers.insert(further_headers.end(), response.headers.begin(), response.headers.end());
    for (const auto& [name, value] : further_headers) {
      PERDURE_CHECK(value.find_first_of("\r\n") == std::string::npos);
      head += fmt::format("{}: {}\r\n", name, value);
    }
    push(head + "\r\n");
  }

  // All that is pushed in one round of the loop leaves together.
  void push(const std::string& bytes) {
    queue_.push(bytes);
    if (!std::exchange(writing_, true)) {
      asio::post(socket_.get_executor(), [next = then(&Connection::on_written)] { next({}, 0); });
    }
  }

  void on_written(error_code error, std::size_t bytes) {
    if (error) {
      close();
      return;
    }
    queue_.note_sent(bytes);
    if (const std::string_view piece = queue_.next(piece_bytes); piece.empty()) {
      on_drained();
    } else {
      close_after(piece_patience);
      asio::async_write(socket_, asio::buffer(piece), then(&Connection::on_written));
    }
  }

  void on_drained() {
    writing_ = false;
    if (stage_ == Stage::handling) {
      timer_.reset();
    } else if (stage_ == Stage::streaming) {
      timer_ = all_->loop->after(heartbeat, [this] { write(":\n\n"); });
      on_drained_();
    } else if (stage_ == Stage::sending) {
      finish();
    }
  }

  void finish() {
    release();
    error_code ignored;
    static_cast<void>(socket_.cancel(ignored));
    buffer_.shrink_to_fit();
    if (reusable_) {
      await_head();
      return;
    }
    // Closing with input unread would reset the connection, and could lose the response.
    stage_ = Stage::lingering;
    static_cast<void>(socket_.shutdown(tcp::socket::shutdown_send, ignored));
    close_after(linger);
    piece_.resize(4096);
    discard({}, 0);
  }

  void discard(error_code error, std::size_t) {
    if (error) {
      close();
    } else {
      socket_.async_read_some(asio::buffer(piece_), then(&Connection::discard));
    }
  }

  Connections* all_;
  tcp::socket socket_;
  std::list<std::shared_ptr<Connection>>::iterator place_;
  Stage stage_ = Stage::head;
  Handle timer_;

  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::buffer_body>> parser_;
  std::string piece_;
  Request request_;
  RequestHandler handler_;
  std::size_t buffered_ = 0;
  bool is_head_ = false;
  bool reusable_ = false;

  SendQueue queue_;
  bool writing_ = false;
  std::function<void()> on_drained_;
  std::vector<Handle> work_;
};

constexpr std::size_t max_connections = 4096;

struct Acceptor {
  Connections connections;
  tcp::acceptor acceptor;
  Handle retry;
};

// At the limit, a client that has asked for nothing makes way, so holding connections blocks
// nobody.
bool make_room(Acceptor& server) {
  if (server.connections.open.size() < max_connections) {
    return true;
  }
  const auto idle = std::ranges::find_if(server.connections.open, &Connection::is_idle);
  if (idle == server.connections.open.end()) {
    return false;
  }
  (*idle)->close();
  return true;
}

void open_connection(Acceptor& server, tcp::socket socket) {
  error_code ignored;
  static_cast<void>(socket.set_option(tcp::no_delay(true), ignored));
  std::make_shared<Connection>(server.connections, std::move(socket))->start();
}

// A busy loop takes long to come back to the listener. If it took only one connection each time,
// new clients would wait for ever longer while the running sessions went on.
void accept_waiting(Acceptor& server) {
  constexpr int most_at_once = 256;
  error_code error;
  for (int taken = 0; taken < most_at_once && server.connections.open.size() < max_connections;
       ++taken) {
    tcp::socket socket = server.acceptor.accept(error);
    if (error) {
      return;
    }
    open_connection(server, std::move(socket));
  }
}

void accept(const std::shared_ptr<Acceptor>& server) {
  server->acceptor.async_accept([server](error_code error, tcp::socket socket) {
    if (!server->acceptor.is_open()) {
      return;
    }
    if (error) {  // Out of descriptors, most likely.
      server->retry = server->connections.loop->after(100, [server] { accept(server); });
      return;
    }
    if (make_room(*server)) {
      open_connection(*server, std::move(socket));
      accept_waiting(*server);
    }
    accept(server);
  });
}

}  // namespace

Listener listen(EventLoop& loop, const std::string& address, int port, HttpHandlers handlers) {
  try {
    const tcp::endpoint endpoint(
        asio::ip::make_address(address == "localhost" ? "127.0.0.1" : address),
        static_cast<unsigned short>(port));
    tcp::acceptor acceptor(loop.io(), endpoint);
    acceptor.non_blocking(true);
    const auto server =
        std::make_shared<Acceptor>(Connections{&loop, std::move(handlers)}, std::move(acceptor));
    accept(server);
    const auto stop = [server](Acceptor*) {
      error_code ignored;
      static_cast<void>(server->acceptor.close(ignored));
      server->retry.reset();
      while (!server->connections.open.empty()) {
        server->connections.open.front()->close();
      }
    };
    return {server->acceptor.local_endpoint().port(), Handle(server.get(), stop)};
  } catch (const boost::system::system_error& error) {
    throw bad_input(
        fmt::format("cannot listen on {} port {}: {}", address, port, error.code().message()));
  }
}

}  // namespace perdure
