// One session on a loop of its own, until it stops or a signal comes.

#include <csignal>
#include <utility>

#include "runtime/host/awaiting.hpp"
#include "runtime/host/run.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// Asio forgets a signal that it has caught and not yet delivered, which takes it three rounds. One
// that comes later waits for the default action.
void stop_catching(EventLoop& loop, Handle catching) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  for (int round = 0; round < 3; ++round) {
    await<bool>(loop, [&](const auto& done) { return loop.after(0, [done] { done(true); }); });
  }
  catching.reset();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

std::optional<int> drive(Host& host, Journal& journal, RunOptions options) {
  bool over = false;
  std::unique_ptr<Run> run =
      start_run(host, journal, std::move(options), [&](const std::exception_ptr& failure) {
        over = true;
        if (failure) {
          std::rethrow_exception(failure);
        }
      });
  std::optional<int> caught;
  Handle grace;
  Handle signals = host.loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [&](int signal) {
    over = over || caught.has_value();
    caught = signal;
    if (!run) {
      return;
    }
    run->wind_down();
    if (run->has_calls_running() && !over) {
      log_warning(
          "a call has three seconds to finish; a second signal leaves its outcome in doubt");
    }
    grace = host.loop.after(grace_period, [&] { over = true; });
  });
  host.loop.run_until([&] { return over; });
  run.reset();
  stop_catching(host.loop, std::move(signals));
  return caught;
}

}  // namespace perdure
