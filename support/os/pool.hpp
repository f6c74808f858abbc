#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <utility>

#include "support/os/event_loop.hpp"

namespace perdure {

// Runs jobs that block on a bounded number of threads, and reports their outcomes on the event
// loop. Jobs begin in the order given, and threads start only as jobs need them.
//
// Use a Pool and drop its handles only on the loop's thread. The loop outlives the Pool, which
// outlives its handles. The destructor waits for the jobs that are running.
//
// A job takes no arguments, or a std::stop_token that tells it when its handle has been dropped. It
// may be move-only. It is destroyed before `done` is called, on either thread, so it must not own a
// Handle. `done` takes a std::future that is ready: get() gives the job's value, or throws what the
// job threw.
//
// Dropping a handle cancels `done`, and a job that has not begun never does.
class Pool {
 public:
  // `name` is a literal of up to 15 bytes, which tools such as top show for its threads.
  Pool(EventLoop& loop, std::size_t max_threads, const char* name = "pool");
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // Dropping the handle never waits. A job that has begun goes on to its end, so it must own all
  // that it uses, except for what outlives the Pool.
  template <class Job, class Done>
  [[nodiscard]] Handle run(Job job, Done done) {
    return start(std::move(job), std::move(done), OnDrop::abandon);
  }

  // Dropping the handle waits for a job that has begun, so the job may use whatever outlives the
  // handle. That wait holds up the loop: a long job must heed its stop token.
  template <class Job, class Done>
  [[nodiscard]] Handle run_borrowing(Job job, Done done) {
    return start(std::move(job), std::move(done), OnDrop::wait);
  }

 private:
  enum class OnDrop { abandon, wait };
  using Work = std::function<void(const std::stop_token&)>;

  template <class Job>
  static auto call(Job& job, const std::stop_token& stop) {
    if constexpr (std::invocable<Job&>) {
      return job();
    } else {
      return job(stop);
    }
  }

  template <class Job, class Done>
  Handle start(Job job, Done done, OnDrop on_drop) {
    using Value = decltype(call(job, {}));
    const auto outcome = std::make_shared<std::future<Value>>();
    Work work = [outcome,
                 kept = std::make_shared<Job>(std::move(job))](const std::stop_token& stop) {
      std::packaged_task<Value()> task([&] { return call(*kept, stop); });
      *outcome = task.get_future();
      task();
    };
    return submit(
        std::move(work), [outcome, done = std::move(done)]() mutable { done(std::move(*outcome)); },
        on_drop);
  }

  // `work` does not throw. The simulation replaces this, the constructor and the destructor.
  Handle submit(Work work, std::function<void()> done, OnDrop on_drop);

  struct Threads;
  std::unique_ptr<Threads> threads_;
};

}  // namespace perdure
