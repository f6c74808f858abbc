#include "support/os/event_loop.hpp"

#include <algorithm>
#include <chrono>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fcntl.h>
#include <poll.h>

#include "support/error.hpp"

namespace perdure {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Stream = asio::posix::stream_descriptor;

// Asio counts nanoseconds in 64 bits, which a delay meant as "never" would overflow.
constexpr Milliseconds longest_delay = Milliseconds{100} * 365 * 24 * 60 * 60 * 1000;

// Asio cannot recall a completion that is already queued, so each source has a flag. Completions
// share the source, which keeps a callback alive while it drops its own handle.
template <class Source>
Handle handle_for(const std::shared_ptr<Source>& source) {
  return {source.get(), [source](Source*) {
            source->dropped = true;
            stop(*source);
          }};
}

struct Task {
  std::function<void()> callback;
  bool dropped = false;
};

struct Timer {
  asio::steady_timer clock;
  std::function<void()> callback;
  bool dropped = false;
};

struct Watch {
  Stream stream;
  std::function<void(EventLoop::Readiness)> callback;
  bool dropped = false;
};

struct Signals {
  asio::signal_set set;
  std::function<void(int)> callback;
  bool dropped = false;
};

void stop(Task&) {}

void stop(Timer& timer) { timer.clock.cancel(); }

void stop(Watch& watch) { watch.stream.release(); }

void stop(Signals& signals) {
  signals.set.clear();
  signals.set.cancel();
}

// Asio's error is not passed on: epoll refuses regular files, which are always ready, and any other
// fault shows in the caller's next read or write.
void wait_on(const std::shared_ptr<Watch>& watch, Stream::wait_type direction) {
  watch->stream.async_wait(direction, [watch, direction](error_code) {
    if (watch->dropped) {
      return;
    }
    wait_on(watch, direction);
    // The completion may be older than the last callback, which may have read all there was.
    const bool read = direction == Stream::wait_read;
    pollfd state{.fd = watch->stream.native_handle(),
                 .events = read ? short{POLLIN} : short{POLLOUT}};
    if (poll(&state, 1, 0) > 0) {
      watch->callback({.read = read, .write = !read});
    }
  });
}

void wait_on(const std::shared_ptr<Signals>& signals) {
  signals->set.async_wait([signals](error_code, int number) {
    if (!signals->dropped) {
      wait_on(signals);
      signals->callback(number);
    }
  });
}

}  // namespace

struct EventLoop::Context {
  asio::io_context io{1};
};

EventLoop::EventLoop() : context_(std::make_unique<Context>()) {}

EventLoop::~EventLoop() = default;

Handle EventLoop::after(Milliseconds delay, std::function<void()> callback) {
  // A timer that is due at once would still cost system calls and an interrupt.
  if (delay <= 0) {
    const auto task = std::make_shared<Task>(Task{.callback = std::move(callback)});
    asio::post(context_->io, [task] {
      if (!task->dropped) {
        task->callback();
      }
    });
    return handle_for(task);
  }
  const std::shared_ptr<Timer> timer(
      new Timer{.clock = asio::steady_timer(context_->io), .callback = std::move(callback)});
  timer->clock.expires_after(std::chrono::milliseconds(std::min(delay, longest_delay)));
  timer->clock.async_wait([timer](error_code) {
    if (!timer->dropped) {
      timer->callback();
    }
  });
  return handle_for(timer);
}

Handle EventLoop::watch(int descriptor, Readiness wanted, std::function<void(Readiness)> callback) {
  const std::shared_ptr<Watch> watch(
      new Watch{.stream = Stream(context_->io, descriptor), .callback = std::move(callback)});
  // Asio makes the descriptor non-blocking, which on a terminal would reach the user's shell too.
  const int flags = fcntl(descriptor, F_GETFL);
  if (wanted.read) {
    wait_on(watch, Stream::wait_read);
  }
  if (wanted.write) {
    wait_on(watch, Stream::wait_write);
  }
  fcntl(descriptor, F_SETFL, flags);
  return handle_for(watch);
}

Handle EventLoop::on_signals(const std::vector<int>& signals, std::function<void(int)> callback) {
  const std::shared_ptr<Signals> caught(
      new Signals{.set = asio::signal_set(context_->io), .callback = std::move(callback)});
  for (const int number : signals) {
    caught->set.add(number);
  }
  wait_on(caught);
  return handle_for(caught);
}

asio::io_context& EventLoop::io() { return context_->io; }

void EventLoop::run_until(const std::function<bool()>& finished) {
  while (!finished()) {
    context_->io.restart();
    const bool something_was_pending = context_->io.run_one() > 0;
    PERDURE_CHECK(something_was_pending);
  }
}

}  // namespace perdure
