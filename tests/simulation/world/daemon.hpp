#pragma once

// `perdure serve` or `perdure worker`, whole but for its sockets.
//
// Those functions return only when the process ends, so each has a thread to wait in. That thread
// and the simulation's take turns, and never run at once: the moves are made on the simulation's.

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "world/process.hpp"

namespace perdure::sim {

using OnResponse = std::function<void(const Response&)>;

// What a client sees of one request. Dropping it is hanging up.
struct Connection {
  OnResponse on_sent;                // Sees the response at the instant that it leaves the server.
  std::optional<Response> response;  // Once it is whole. A stream's is all of its events.
  bool is_closed = false;            // Then no response will come, if none has.
};

class Daemon final : public Process {
 public:
  // `program` runs until it first waits.
  Daemon(World& world, Machine& machine, std::function<void()> program);
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon() override;

  void step();
  void signal();  // As SIGTERM.
  [[nodiscard]] bool has_ended() const { return has_returned_ || has_crashed(); }

  [[nodiscard]] bool is_listening() const { return !handlers_.expired() && !has_ended(); }
  [[nodiscard]] std::shared_ptr<Connection> connect(Request request, OnResponse on_sent);

 protected:
  void run_until(const std::function<bool()>& finished) override;
  Handle on_signals(std::function<void(int)> callback) override;
  Handle listen(HttpHandlers handlers) override;

 private:
  class Socket;
  enum class Turn { simulation, program };

  void pass_to(Turn turn);
  void wait_for(Turn turn);
  void give_turn();
  void after_move();

  std::weak_ptr<std::function<void(int)>> on_signal_;
  std::weak_ptr<HttpHandlers> handlers_;
  std::list<std::shared_ptr<Socket>> sockets_;
  const std::function<bool()>* awaited_ = nullptr;  // By the program, in run_until().
  bool is_killed_ = false;
  bool has_returned_ = false;
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  Turn turn_ = Turn::simulation;
  std::thread thread_;
};

}  // namespace perdure::sim
