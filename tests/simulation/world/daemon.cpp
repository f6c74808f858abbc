#include "world/daemon.hpp"

#include <csignal>
#include <utility>

#include "referees/chronicle.hpp"

namespace perdure::sim {
namespace {

// Not a std::exception, so that the program cannot catch it.
struct Killed {};

}  // namespace

// The server's end of a Connection.
class Daemon::Socket final : public Reply {
 public:
  explicit Socket(const std::shared_ptr<Connection>& client) : client_(client) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  ~Socket() override {
    work_.clear();
    if (const auto client = client_.lock()) {
      client->is_closed = true;
    }
  }

  void send(Response response) override {
    if (whole_ || stream_) {
      return;
    }
    if (on_send) {
      on_send(response);
    }
    whole_ = std::move(response);
  }
  void send_file(Response, Descriptor) override { broken("no simulated client downloads"); }
  void upgrade(const Request&) override { broken("no simulated client opens a WebSocket"); }
  void open_stream(std::vector<Header> headers, std::function<void()>) override {
    stream_ = Response{.type = "text/event-stream", .headers = std::move(headers)};
  }
  void write(std::string_view bytes) override {
    if (stream_) {
      stream_->body += bytes;
    }
  }
  void end_stream() override {
    if (!whole_) {
      whole_ = stream_;
    }
  }
  [[nodiscard]] std::size_t backlog() const override { return 0; }
  void keep(Handle work) override { work_.push_back(std::move(work)); }

  // Returns whether the exchange is over.
  bool flush() {
    const std::shared_ptr<Connection> client = client_.lock();
    if (client && whole_) {
      trace("response " + std::to_string(whole_->status), whole_->body);
      client->on_sent(*whole_);
      client->response = whole_;
    }
    return !client || whole_;
  }

 private:
  std::weak_ptr<Connection> client_;
  std::optional<Response> stream_;
  std::optional<Response> whole_;
  std::vector<Handle> work_;
};

Daemon::Daemon(World& world, Machine& machine, std::function<void()> program)
    : Process(world, machine) {
  thread_ = std::thread([this, program = std::move(program)] {
    wait_for(Turn::program);
    try {
      program();
    } catch (const Killed&) {
      trace("  its destructors have run");
    } catch (const std::exception& error) {
      require(has_crashed() || had_failure(), "no error comes without a cause", error.what());
    }
    has_returned_ = true;
    pass_to(Turn::simulation);
  });
  give_turn();
}

Daemon::~Daemon() {
  is_killed_ = true;
  if (!has_returned_) {
    give_turn();
  }
  thread_.join();
}

void Daemon::pass_to(Turn turn) {
  const std::scoped_lock lock(mutex_);
  turn_ = turn;
  turn_changed_.notify_one();
}

void Daemon::wait_for(Turn turn) {
  std::unique_lock lock(mutex_);
  turn_changed_.wait(lock, [&] { return turn_ == turn; });
}

void Daemon::give_turn() {
  take_over_seams();
  pass_to(Turn::program);
  wait_for(Turn::simulation);
}

void Daemon::run_until(const std::function<bool()>& finished) {
  awaited_ = &finished;
  pass_to(Turn::simulation);
  wait_for(Turn::program);
  if (is_killed_) {
    throw Killed();  // NOLINT(hicpp-exception-baseclass,bugprone-std-exception-baseclass)
  }
}

// A process that has crashed sends nothing more.
void Daemon::after_move() {
  if (has_crashed()) {
    return;
  }
  inside([this] { sockets_.remove_if([](const auto& socket) { return socket->flush(); }); });
  while (!has_ended() && (*awaited_)()) {
    give_turn();
  }
}

void Daemon::step() {
  make_move();
  after_move();
}

Handle Daemon::on_signals(std::function<void(int)> callback) {
  const auto kept = std::make_shared<std::function<void(int)>>(std::move(callback));
  on_signal_ = kept;
  return kept;
}

void Daemon::signal() {
  if (const auto callback = on_signal_.lock()) {
    happened("wind-down");
    inside([&] { (*callback)(SIGTERM); });
  }
  after_move();
}

Handle Daemon::listen(HttpHandlers handlers) {
  const auto kept = std::make_shared<HttpHandlers>(std::move(handlers));
  handlers_ = kept;
  return {nullptr, [this, kept](void*) { sockets_.clear(); }};
}

std::shared_ptr<Connection> Daemon::connect(Request request, OnResponse on_sent) {
  auto connection = std::make_shared<Connection>(Connection{std::move(on_sent)});
  Socket& socket = *sockets_.emplace_back(std::make_shared<Socket>(connection));
  inside([&] {
    // The clients have the server's token, which is admitted at once.
    handlers_.lock()->admit(request, socket, [&](Admission admission) {
      if (auto* refusal = std::get_if<Response>(&admission)) {
        socket.send(std::move(*refusal));
      } else {
        std::get<RequestHandler>(admission)(std::move(request), socket);
      }
    });
  });
  after_move();
  return connection;
}

}  // namespace perdure::sim
