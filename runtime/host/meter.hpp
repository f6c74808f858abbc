#pragma once

// Counts what models are paid outside any session, so that `usage` has it.

#include <mutex>
#include <string>
#include <vector>

#include "checkpoints/store.hpp"
#include "state/usage.hpp"
#include "support/os/pool.hpp"

namespace perdure {

// It is for the loop's thread, and the store and the pool outlive it. It writes on the pool, and
// tries a write that has failed again with the next. Its destructor writes what is left.
class Meter {
 public:
  Meter(Store* store, Pool& pool) : store_(store), pool_(&pool) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  void add(const std::string& agent, const std::string& user, const Usage& usage);

 private:
  void begin_writing();
  void write() noexcept;

  Store* store_;
  Pool* pool_;
  std::mutex mutex_;
  std::vector<DailyUsage> unwritten_;
  bool has_news_ = false;  // Since the last write was begun.
  Handle writing_;
};

}  // namespace perdure
