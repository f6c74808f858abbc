#include "support/os/event_loop.hpp"

#include <array>
#include <csignal>
#include <limits>

#include <fcntl.h>
#include <unistd.h>

#include "support/os/files.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Pipe pipe_holding(std::string_view bytes) {
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  write_all(ends[1], "the pipe", bytes);
  return {.reader = Descriptor(ends[0]), .writer = Descriptor(ends[1])};
}

// Lets everything that is ready now have its turn.
void settle(EventLoop& loop) {
  bool settled = false;
  const Handle timer = loop.after(5, [&] { settled = true; });
  loop.run_until([&] { return settled; });
}

}  // namespace

TEST_CASE("timers fire in the order they are due, and never inside after()") {
  EventLoop loop;
  std::string order;
  const Handle never = loop.after(std::numeric_limits<Milliseconds>::max(), [&] { order += '!'; });
  const Handle second = loop.after(2, [&] { order += 'b'; });
  const Handle first = loop.after(0, [&] { order += 'a'; });
  CHECK(order.empty());
  loop.run_until([&] { return order.size() == 2; });
  CHECK(order == "ab");
}

TEST_CASE("a dropped timer stays silent even if it was already due") {
  EventLoop loop;
  int fired = 0;
  std::array<Handle, 2> timers;
  for (Handle& timer : timers) {
    timer = loop.after(0, [&] {
      timers = {};
      ++fired;
    });
  }
  settle(loop);
  CHECK(fired == 1);
}

TEST_CASE("a watch calls back for as long as there is something to read, and no longer") {
  EventLoop loop;
  const Pipe pipe = pipe_holding("abc");
  std::string seen;
  const Handle watch = loop.watch(pipe.reader.get(), {.read = true}, [&](auto ready) {
    char byte = 0;
    REQUIRE(ready.read);
    REQUIRE(read(pipe.reader.get(), &byte, 1) == 1);
    seen += byte;
  });
  loop.run_until([&] { return seen.size() == 3; });
  settle(loop);
  CHECK(seen == "abc");
}

TEST_CASE("a watch can be replaced in its own callback, and leaves the descriptor as it was") {
  EventLoop loop;
  const Pipe pipe = pipe_holding("");
  const int flags = fcntl(pipe.writer.get(), F_GETFL);
  bool replaced = false;
  Handle watch;
  watch = loop.watch(pipe.writer.get(), {.write = true}, [&](auto) {
    watch.reset();
    watch = loop.watch(pipe.writer.get(), {.write = true}, [&](auto) { replaced = true; });
  });
  loop.run_until([&] { return replaced; });
  watch.reset();
  CHECK(fcntl(pipe.writer.get(), F_GETFL) == flags);
}

TEST_CASE("a file that epoll cannot watch is always ready") {
  EventLoop loop;
  const Descriptor file = open_to_read("/dev/null");
  int calls = 0;
  const Handle watch = loop.watch(file.get(), {.read = true}, [&](auto) { ++calls; });
  loop.run_until([&] { return calls == 2; });
  CHECK(calls == 2);
}

TEST_CASE("signals arrive as callbacks") {
  EventLoop loop;
  std::vector<int> caught;
  const Handle handle = loop.on_signals({SIGUSR1, SIGUSR2}, [&](int n) { caught.push_back(n); });
  REQUIRE(raise(SIGUSR2) == 0);
  REQUIRE(raise(SIGUSR1) == 0);
  loop.run_until([&] { return caught.size() == 2; });
  CHECK(caught == std::vector{SIGUSR2, SIGUSR1});
}

TEST_CASE("an exception leaves through run_until, and the loop can go on") {
  EventLoop loop;
  const Handle timer = loop.after(0, [] { throw bad_input("from a callback"); });
  CHECK_THROWS_WITH(settle(loop), "from a callback");
  CHECK_NOTHROW(settle(loop));
}

}  // namespace perdure
