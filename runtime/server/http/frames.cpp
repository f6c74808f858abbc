#include "runtime/server/http/frames.hpp"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <utility>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <fmt/format.h>
#include <netinet/tcp.h>

#include "runtime/server/http/errors.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace beast = boost::beast;
using boost::asio::ip::tcp;
using boost::system::error_code;

// The client's are from 0. A request without one gets a negative id, and is never answered.
using RequestId = std::int64_t;

constexpr std::size_t max_open_requests = 16'384;
constexpr std::size_t max_open_bytes = std::size_t{256} << 20U;   // Of their bodies.
constexpr std::size_t max_unsent_bytes = std::size_t{32} << 20U;  // Then no more is read.
constexpr std::size_t kept_buffer_bytes = std::size_t{64} << 10U;

bool is_identity(std::string_view header) {
  return is_among(header, {"host", "origin", "authorization"});
}

// The system answers these probes, so they find a machine that is gone, within a minute. A program
// that is only busy or frozen may still act, and keeps its sessions.
void probe_peer(tcp::socket& socket) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket.native_handle(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 15);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 60'000);
}

class Frames;

// One request of a connection.
class FrameReply final : public Reply {
 public:
  FrameReply(Frames& frames, RequestId id, Request request)
      : frames_(&frames), id_(id), request_(std::move(request)), size_(request_.body.size()) {}
  FrameReply(const FrameReply&) = delete;
  FrameReply& operator=(const FrameReply&) = delete;

  ~FrameReply() override {
    stage_ = Stage::over;
    work_.clear();
  }

  void begin(const HttpHandlers& handlers) {
    handlers.admit(request_, *this, [this](Admission admission) {
      if (auto* refusal = std::get_if<Response>(&admission)) {
        send(std::move(*refusal));
      } else {
        std::get<RequestHandler>(admission)(std::move(request_), *this);
      }
    });
  }

  void send(Response response) override {
    if (stage_ == Stage::handling) {
      if (on_send) {
        on_send(response);
      }
      end(response);
    }
  }

  void send_file(Response, Descriptor) override { refuse(); }
  void upgrade(const Request&) override { refuse(); }
  void open_stream(std::vector<Header>, std::function<void()> on_drained) override;
  void write(std::string_view bytes) override;

  void end_stream() override {
    if (stage_ == Stage::streaming) {
      end({});
    }
  }

  [[nodiscard]] std::size_t backlog() const override { return unsent_; }
  void keep(Handle work) override { work_.push_back(std::move(work)); }

  [[nodiscard]] std::size_t size() const { return size_; }

  void note_sent(std::size_t bytes) {
    unsent_ -= std::min(bytes, unsent_);
    if (unsent_ == 0 && stage_ == Stage::streaming) {
      on_drained_();
    }
  }

 private:
  enum class Stage { handling, streaming, over };

  void refuse() { send(error_response(400, "this path needs a request of its own")); }
  void end(const Response& response);

  Frames* frames_;
  RequestId id_;
  Request request_;
  std::size_t size_;
  Stage stage_ = Stage::handling;
  std::size_t unsent_ = 0;
  std::function<void()> on_drained_;
  Handle soon_;
  std::vector<Handle> work_;
};

// Each completion holds it, and does nothing once it is closed.
class Frames final : public std::enable_shared_from_this<Frames> {
 public:
  Frames(EventLoop& loop, tcp::socket socket, const HttpHandlers& handlers,
         std::function<void()> on_end)
      : loop_(&loop),
        handlers_(&handlers),
        on_end_(std::move(on_end)),
        stream_(std::move(socket)) {}

  void accept(const Request& handshake) {
    beast::websocket::request_type request(beast::http::verb::get, handshake.target, 11);
    for (const Header& header : handshake.headers) {
      request.insert(header.name, header.value);
      if (is_identity(header.name)) {
        identity_.push_back(header);
      }
    }
    probe_peer(stream_.next_layer());
    stream_.read_message_max(max_head_bytes + max_body_bytes);
    stream_.auto_fragment(false);
    stream_.binary(true);
    stream_.async_accept(request,
                         [next = then(&Frames::read)](error_code error) { next(error, 0); });
  }

  // A request's end may write to another, so all are out of reach before the first goes.
  void close() {
    is_closed_ = true;
    error_code ignored;
    static_cast<void>(stream_.next_layer().close(ignored));
    std::exchange(open_, {}).clear();
  }

  void push(RequestId id, std::string frame) {
    if (!is_closed_) {
      unsent_ += frame.size();
      outbox_.emplace_back(id, std::move(frame));
      if (outbox_.size() == 1) {
        write();
      }
    }
  }

  void forget(RequestId id) {
    if (const auto request = open_.extract(id)) {
      open_bytes_ -= request.mapped()->size();
    }
  }

  [[nodiscard]] EventLoop& loop() const { return *loop_; }
  [[nodiscard]] const HttpHandlers& handlers() const { return *handlers_; }

 private:
  std::function<void(error_code, std::size_t)> then(void (Frames::*next)()) {
    return [self = shared_from_this(), next](error_code error, std::size_t) {
      if (self->is_closed_) {
        return;
      }
      if (error) {
        self->on_end_();
      } else {
        ((*self).*next)();
      }
    };
  }

  void read() {
    is_paused_ = unsent_ > max_unsent_bytes;
    if (!is_paused_) {
      stream_.async_read(buffer_, then(&Frames::on_read));
    }
  }

  void on_read() {
    take({static_cast<const char*>(buffer_.data().data()), buffer_.size()});
    buffer_.clear();
    if (buffer_.capacity() > kept_buffer_bytes) {
      buffer_.shrink_to_fit();
    }
    read();
  }

  void take(std::string_view frame) {
    const std::string_view line = frame.substr(0, std::min(frame.find('\n'), max_head_bytes));
    const Json head = parse_json(line).value_or(Json());
    const Json& given = head["id"];
    const RequestId id = given.is_null() ? --last_unanswered_ : given.integer().value_or(0);
    if (!head.is_object() || (!given.is_null() && given.integer().value_or(-1) < 0)) {
      refuse("null", 400, "a frame starts with a line of JSON, whose id is a whole number");
    } else if (head["cancel"].is_true()) {
      forget(id);
    } else if (open_.contains(id)) {
      refuse("null", 400, fmt::format("the request {} is still open", id));
    } else if (open_.size() >= max_open_requests || open_bytes_ > max_open_bytes) {
      refuse(serialize(given), 429, "too many requests are open on this connection");
    } else {
      open(id, head, frame.substr(std::min(line.size() + 1, frame.size())));
    }
  }

  void open(RequestId id, const Json& head, std::string_view body) {
    Request request{head["method"].text(), head["path"].text(), identity_, std::string(body)};
    request.is_framed = true;
    for (const auto& [name, value] : head["headers"].members()) {
      if (std::string folded = fold_case(name); !is_identity(folded)) {
        request.headers.push_back({std::move(folded), as_text(value)});
      }
    }
    open_bytes_ += body.size();
    open_.emplace(id, std::make_unique<FrameReply>(*this, id, std::move(request)))
        .first->second->begin(*handlers_);
  }

  void refuse(const std::string& id, int status, const std::string& message) {
    push(-1, fmt::format("{{\"id\":{},\"status\":{}}}\n{}", id, status,
                         error_response(status, message).body));
  }

  void write() {
    stream_.async_write(boost::asio::buffer(outbox_.front().second), then(&Frames::on_written));
  }

  void on_written() {
    const RequestId id = outbox_.front().first;
    const std::size_t size = outbox_.front().second.size();
    outbox_.pop_front();
    unsent_ -= size;
    if (!outbox_.empty()) {
      write();
    }
    if (const auto request = open_.find(id); request != open_.end()) {
      request->second->note_sent(size);
    }
    if (is_paused_) {
      read();
    }
  }

  EventLoop* loop_;
  const HttpHandlers* handlers_;
  std::function<void()> on_end_;
  beast::websocket::stream<tcp::socket, false> stream_;
  beast::flat_buffer buffer_;
  std::vector<Header> identity_;
  std::map<RequestId, std::unique_ptr<FrameReply>> open_;
  std::size_t open_bytes_ = 0;
  RequestId last_unanswered_ = 0;
  std::deque<std::pair<RequestId, std::string>> outbox_;  // The first is being written.
  std::size_t unsent_ = 0;
  bool is_paused_ = false;
  bool is_closed_ = false;
};

void FrameReply::open_stream(std::vector<Header>, std::function<void()> on_drained) {
  if (stage_ == Stage::handling) {
    stage_ = Stage::streaming;
    on_drained_ = std::move(on_drained);
    soon_ = frames_->loop().after(0, [this] { note_sent(0); });
  }
}

// The routes write whole events, each with its data on one line.
void FrameReply::write(std::string_view bytes) {
  if (stage_ != Stage::streaming || id_ < 0) {
    return;
  }
  constexpr std::string_view event = "event: ";
  constexpr std::string_view data = "data: ";
  std::string_view name = "message";
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, bytes.find('\n'));
    bytes.remove_prefix(std::min(line.size() + 1, bytes.size()));
    if (line.starts_with(event)) {
      name = line.substr(event.size());
    } else if (line.starts_with(data)) {
      std::string frame = fmt::format("{{\"id\":{},\"event\":\"{}\"}}\n{}", id_,
                                      std::exchange(name, "message"), line.substr(data.size()));
      unsent_ += frame.size();
      frames_->push(id_, std::move(frame));
    }
  }
}

void FrameReply::end(const Response& response) {
  stage_ = Stage::over;
  frames_->handlers().on_status(response.status);
  if (id_ >= 0) {
    frames_->push(
        id_, fmt::format("{{\"id\":{},\"status\":{}}}\n{}", id_, response.status, response.body));
  }
  soon_ = frames_->loop().after(0, [frames = frames_, id = id_] { frames->forget(id); });
}

}  // namespace

Handle serve_frames(EventLoop& loop, tcp::socket socket, const Request& handshake,
                    const HttpHandlers& handlers, std::function<void()> on_end) {
  const auto frames =
      std::make_shared<Frames>(loop, std::move(socket), handlers, std::move(on_end));
  frames->accept(handshake);
  return {frames.get(), [frames](void*) { frames->close(); }};
}

}  // namespace perdure
