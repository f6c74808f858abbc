#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace perdure::lmdb {

// Threads get it in the order in which they ask. With a std::mutex, one that locks it again and
// again can keep all others out for as long as it goes on.
class FairMutex {
 public:
  void lock() {
    std::unique_lock held(mutex_);
    const std::uint64_t ticket = issued_++;
    passed_on_.wait(held, [&] { return serving_ == ticket; });
  }

  void unlock() {
    const std::scoped_lock held(mutex_);
    ++serving_;
    passed_on_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable passed_on_;
  std::uint64_t issued_ = 0;
  std::uint64_t serving_ = 0;
};

}  // namespace perdure::lmdb
