#pragma once

// A store that outlives the processes that use it, and shows their writes to whichever is running.

#include <memory>
#include <string>
#include <vector>

#include "runtime/sessions/open_store.hpp"
#include "world/script.hpp"

namespace perdure::sim {

// One process's ownership of one session. It is the `lock` of that Ownership.
struct Lease {
  std::string session;
  Handle lock;  // The store's own. Without it the lease has run out, and its holder is not told.
  bool has_committed = false;
  bool has_failed = false;  // A commit was reported as failed.
  // What began before it was stored. The commit that was under way, or the next, has to record it.
  struct Early {
    std::string what;  // A request's body, or a call's id.
    bool has_missed_commit = false;
  };
  std::vector<Early> early_requests;
  std::vector<Early> early_calls;
  std::weak_ptr<void> calls;  // Alive while any call is under way.
};

// Null for a subagent that is held only through its root.
[[nodiscard]] std::shared_ptr<Lease> lease_of(const Ownership& owner);

// It may throw, as a crash or a failure there would.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void leased(const std::shared_ptr<Lease>& lease) = 0;
  virtual void confirmed(const std::shared_ptr<Lease>& lease) = 0;
  // `writes` is empty for a write that is no commit.
  virtual void cross(Boundary boundary, const std::vector<Write>& writes) = 0;
  virtual void committed(const std::vector<Write>& writes) = 0;
  virtual void posted(const std::string& session, const InboxEntry& entry) = 0;
  virtual void require_alive() = 0;
};

struct StoreKind {
  bool on_lmdb = false;    // Otherwise it is in memory.
  bool is_shared = false;  // It says so, which sends the runtime down the paths for PostgreSQL.
};

class Machine {
 public:
  Machine(const std::string& directory, StoreKind kind);

  [[nodiscard]] const OpenStore& storage() const { return storage_; }
  [[nodiscard]] Store& store() const { return *storage_.store; }
  [[nodiscard]] const std::string& place() const { return storage_.directory; }
  [[nodiscard]] std::string workspace_of(const std::string& id) const;

  // Only the process that is watching may own or write.
  void watch(Watcher* watcher);

  // Closes LMDB and opens it again, so that only its file is left. No process may be using it.
  void restart();

 private:
  class WatchedStore;
  [[nodiscard]] WatchedStore& watched() const;

  OpenStore storage_;
  bool on_lmdb_;
};

}  // namespace perdure::sim
