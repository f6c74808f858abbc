#pragma once

#include <functional>
#include <string>

#include "runtime/sessions/open_store.hpp"
#include "script.hpp"

namespace perdure::sim {

// Told of each write to a store. It may throw, as a crash or a failure there would.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void cross(Boundary boundary) = 0;
  virtual void committed(const Write& write) = 0;
  virtual void posted(const InboxEntry& letter) = 0;
  virtual void before_removal() = 0;
};

// A store, in memory or on LMDB, which outlives the processes that use it.
class Machine {
 public:
  Machine(const std::string& directory, bool on_lmdb);

  [[nodiscard]] const OpenStore& storage() const { return storage_; }
  [[nodiscard]] Store& store() const { return *storage_.store; }
  [[nodiscard]] std::string workspace_of(const std::string& id) const;

  // Only the process that is watching may write.
  void watch(Watcher* watcher);

  // Closes LMDB and opens it again, so that only its file is left. No process may be using it.
  void restart();

  // The lock is gone and its holder is not told, as when a lease runs out.
  static void revoke(const Ownership& owner);

 private:
  class WatchedStore;
  [[nodiscard]] WatchedStore& watched() const;

  OpenStore storage_;
  bool on_lmdb_;
};

}  // namespace perdure::sim
