#include "world/agenda.hpp"

#include <algorithm>

#include "referees/chronicle.hpp"
#include "world/seams.hpp"

namespace perdure::sim {

Handle Agenda::add(std::deque<Move> moves) {
  auto shared = std::make_shared<std::deque<Move>>(std::move(moves));
  plan(shared);
  return shared;
}

void Agenda::plan(const std::shared_ptr<std::deque<Move>>& moves) {
  due_.emplace(seams.now + moves->front().delay, moves);
}

bool Agenda::empty() {
  std::erase_if(due_, [](const auto& planned) { return planned.second.expired(); });
  return due_.empty();
}

void Agenda::step() {
  require(!empty(), "a process that has not ended waits for something");
  const auto next = due_.extract(due_.begin());
  seams.now = std::max(seams.now, next.key());
  auto moves = next.mapped().lock();
  const Move move = std::move(moves->front());
  moves->pop_front();
  if (!moves->empty()) {
    plan(moves);
  }
  moves.reset();  // The move may drop its own handle.
  move.make();
}

}  // namespace perdure::sim
