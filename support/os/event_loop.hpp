#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "support/time.hpp"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}  // namespace boost::asio

namespace perdure {

// Keeps something that was started going. Dropping it cancels: no callback comes afterwards. It may
// be dropped inside its own callback. No callback runs inside the function that returns the handle.
using Handle = std::shared_ptr<void>;

// The one thread that sessions run on: Boost.Asio, kept out of other files for their build time.
// It outlives its handles. An exception from a callback leaves through run_until.
class EventLoop {
 public:
  struct Readiness {
    bool read = false;
    bool write = false;
  };

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  [[nodiscard]] Handle after(Milliseconds delay, std::function<void()> callback);

  // Calls back for as long as the descriptor is ready. One watch per descriptor, which stays the
  // caller's to close once the handle is dropped.
  [[nodiscard]] Handle watch(int descriptor, Readiness wanted,
                             std::function<void(Readiness)> callback);

  // Catches these signals while the handle lives.
  [[nodiscard]] Handle on_signals(const std::vector<int>& signals,
                                  std::function<void(int)> callback);

  void run_until(const std::function<bool()>& finished);

  // For a file that uses Asio itself.
  [[nodiscard]] boost::asio::io_context& io();

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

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
