#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "support/os/event_loop.hpp"

namespace perdure::sim {

// What one process waits for, in simulated time. Nothing sleeps: a step moves the clock.
class Agenda {
 public:
  struct Move {
    Milliseconds delay = 0;  // Since the move before.
    std::function<void()> make;
  };

  // Dropping the handle cancels the moves that are left.
  [[nodiscard]] Handle add(std::deque<Move> moves);

  // Makes the move that is due first, and of equals the one that was planned first.
  void step();

  [[nodiscard]] bool empty();
  [[nodiscard]] Milliseconds next_due() { return empty() ? INT64_MAX : due_.begin()->first; }

 private:
  void plan(const std::shared_ptr<std::deque<Move>>& moves);

  std::multimap<Milliseconds, std::weak_ptr<std::deque<Move>>> due_;
};

}  // namespace perdure::sim
