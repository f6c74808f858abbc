#pragma once

// For the little that does not run on the event loop's thread.

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "support/os/files.hpp"

namespace perdure {

// A thread that takes no signals but those of its own faults. The rest are the event loop's.
[[nodiscard]] std::thread quiet_thread(std::function<void()> body);

// For one thread to wake another. It does not block.
[[nodiscard]] Descriptor new_eventfd();

// Does the jobs that one other thread gives it, in order. It starts with the first.
class SideThread {
 public:
  SideThread() = default;
  SideThread(const SideThread&) = delete;
  SideThread& operator=(const SideThread&) = delete;
  ~SideThread();

  // The job must not throw.
  void post(std::function<void()> job);

  // Until every job is done. A job must not call it.
  void wait();

  [[nodiscard]] bool is_current() const { return thread_.get_id() == std::this_thread::get_id(); }

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;  // The first may be under way.
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace perdure
