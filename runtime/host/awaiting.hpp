#pragma once

#include <optional>
#include <utility>

#include "support/os/event_loop.hpp"

namespace perdure {

// Gives `start` a callback, and runs the loop until that has been called. For a command that has
// the loop to itself: never from inside one of its callbacks.
template <class Outcome>
Outcome await(EventLoop& loop, const auto& start) {
  std::optional<Outcome> outcome;
  const Handle pending = start([&](Outcome got) { outcome = std::move(got); });
  loop.run_until([&] { return outcome.has_value(); });
  return std::move(*outcome);
}

}  // namespace perdure
