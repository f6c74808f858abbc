#include "support/os/pool.hpp"

#include <atomic>
#include <csignal>
#include <latch>
#include <thread>
#include <vector>

#include "support/error.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

void go_round(EventLoop& loop) {
  bool went = false;
  const Handle round = loop.after(0, [&] { went = true; });
  loop.run_until([&] { return went; });
}

}  // namespace

TEST_CASE("a job's value or exception comes back on the loop") {
  EventLoop loop;
  Pool pool(loop, 2);
  const std::thread::id here = std::this_thread::get_id();
  int told = 0;

  const Handle valued = pool.run(
      [only = std::make_unique<int>(7)] { return std::pair(*only, std::this_thread::get_id()); },
      [&](auto outcome) {
        const auto [value, thread] = outcome.get();
        CHECK(value == 7);
        CHECK(thread != here);
        CHECK(std::this_thread::get_id() == here);
        ++told;
      });
  const Handle failed = pool.run([] { throw bad_input("no"); },
                                 [&](std::future<void> outcome) {
                                   CHECK_THROWS_AS(outcome.get(), Error);
                                   ++told;
                                 });
  loop.run_until([&] { return told == 2; });
}

TEST_CASE("jobs beyond the pool's size wait their turn, while the loop goes on") {
  EventLoop loop;
  std::latch begun(2);
  std::latch gate(1);
  std::atomic<bool> third_began = false;
  Pool pool(loop, 2);
  int told = 0;
  const auto count = [&](std::future<void>) { ++told; };
  const auto held = [&] {
    begun.count_down();
    gate.wait();
  };

  const std::vector<Handle> jobs = {pool.run(held, count), pool.run(held, count),
                                    pool.run([&] { third_began = true; }, count)};
  begun.wait();
  go_round(loop);
  CHECK_FALSE(third_began);
  gate.count_down();
  loop.run_until([&] { return told == 3; });
  CHECK(third_began);
}

TEST_CASE("dropping a handle does not wait for its job, and one that has not begun never does") {
  EventLoop loop;
  std::latch begun(1);
  std::latch gate(1);
  bool saw_stop = false;
  bool second_began = false;
  bool over = false;
  const auto never = [](std::future<void>) { FAIL("a dropped job was reported"); };
  auto owned = std::make_shared<int>();
  const std::weak_ptr<int> watched = owned;
  Pool pool(loop, 1);

  Handle first = pool.run(
      [&](const std::stop_token& stop) {
        begun.count_down();
        gate.wait();
        saw_stop = stop.stop_requested();
      },
      never);
  Handle second = pool.run([&, kept = std::move(owned)] { second_began = true; }, never);
  const Handle last = pool.run([] {}, [&](std::future<void>) { over = true; });
  begun.wait();
  first.reset();
  second.reset();
  CHECK(watched.expired());
  gate.count_down();
  loop.run_until([&] { return over; });

  CHECK(saw_stop);
  CHECK_FALSE(second_began);
}

TEST_CASE("dropping the handle of a job that borrows waits until the job has stopped") {
  EventLoop loop;
  std::latch begun(1);
  bool ended = false;
  Pool pool(loop, 1);

  Handle job = pool.run_borrowing(
      [&](const std::stop_token& stop) {
        begun.count_down();
        while (!stop.stop_requested()) {
          std::this_thread::yield();
        }
        ended = true;
      },
      [](std::future<void>) { FAIL("a dropped job was reported"); });
  begun.wait();
  job.reset();

  CHECK(ended);
  go_round(loop);
}

TEST_CASE("a job takes the signals of its own faults, and no others") {
  EventLoop loop;
  Pool pool(loop, 1);
  sigset_t blocked;
  bool over = false;

  const Handle job = pool.run([&] { pthread_sigmask(SIG_SETMASK, nullptr, &blocked); },
                              [&](std::future<void>) { over = true; });
  loop.run_until([&] { return over; });

  CHECK(sigismember(&blocked, SIGBUS) == 0);
  CHECK(sigismember(&blocked, SIGTERM) == 1);
}

}  // namespace perdure
