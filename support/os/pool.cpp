#include "support/os/pool.hpp"

#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <pthread.h>

#include "support/os/threads.hpp"

namespace perdure {
namespace {

namespace asio = boost::asio;
using KeepRunning = asio::executor_work_guard<asio::io_context::executor_type>;

struct PoolTask {
  std::function<void(const std::stop_token&)> work;  // Whoever holds `working` may use it.
  std::mutex working;
  std::stop_source dropped;
  std::function<void()> done;  // Only the loop uses it.
};

void perform(PoolTask& task) {
  const std::scoped_lock lock(task.working);
  if (!task.dropped.stop_requested()) {
    task.work(task.dropped.get_token());
  }
  task.work = nullptr;
}

}  // namespace

// asio::thread_pool is the same, but starts all its threads at once, and lets signals reach them.
struct Pool::Threads {
  asio::io_context* loop;
  std::size_t limit;
  const char* name;
  asio::io_context queue;
  KeepRunning open{queue.get_executor()};
  std::vector<std::thread> started;
  std::atomic<std::size_t> unfinished = 0;

  void grow() {
    if (started.size() > unfinished || started.size() == limit) {
      return;
    }
    try {
      started.push_back(quiet_thread([this] { queue.run(); }));
      pthread_setname_np(started.back().native_handle(), name);
    } catch (const std::system_error&) {
      // The system is out of threads, so the job waits for one of those that we have.
      if (started.empty()) {
        throw;
      }
    }
  }
};

Pool::Pool(EventLoop& loop, std::size_t max_threads, const char* name)
    : threads_(std::make_unique<Threads>()) {
  threads_->loop = &loop.io();
  threads_->limit = max_threads;
  threads_->name = name;
}

Pool::~Pool() {
  threads_->open.reset();
  for (std::thread& thread : threads_->started) {
    thread.join();
  }
}

Handle Pool::submit(Work work, std::function<void()> done, OnDrop on_drop) {
  threads_->grow();
  const auto task = std::make_shared<PoolTask>();
  task->work = std::move(work);
  task->done = std::move(done);
  ++threads_->unfinished;
  asio::post(threads_->queue, [threads = threads_.get(), task = task,
                               awaited = KeepRunning(threads_->loop->get_executor())]() mutable {
    perform(*task);
    --threads->unfinished;
    // If the loop's last work ended on this thread, Asio could stop a loop that has found new work.
    asio::post(*threads->loop, [task = std::move(task), awaited = std::move(awaited)] {
      if (const std::function<void()> report = std::exchange(task->done, {})) {
        report();
      }
    });
  });
  return {task.get(), [task, on_drop](PoolTask*) {
            task->dropped.request_stop();
            std::unique_lock idle(task->working, std::defer_lock);
            if (on_drop == OnDrop::wait) {
              idle.lock();
            }
            if (idle.owns_lock() || idle.try_lock()) {
              task->work = nullptr;
            }
            task->done = nullptr;
          }};
}

}  // namespace perdure
