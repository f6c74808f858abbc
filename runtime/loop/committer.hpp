#pragma once

// The one asynchronous commit.

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "checkpoints/journal.hpp"
#include "support/os/pool.hpp"

namespace perdure {

// Commits the journals of one store on a thread of its own, so that neither the loop nor a long job
// on another pool is in the way. While one transaction syncs, the commits of other sessions pile up
// for the next, so the busier it gets the larger its groups.
//
// Use it only on the loop's thread. It outlives its handles.
class Committer {
 public:
  using Done = std::function<void(const std::exception_ptr& failure)>;

  explicit Committer(EventLoop& loop) : thread_(loop, 1, "commit") {}

  // Stores what the journal holds now. Events may be recorded meanwhile, for the next commit, which
  // must not be asked for until this one is done. After a failure the journal is ahead of the
  // store, and has to be dropped. A session's failure does not fail the rest of its group.
  //
  // Drop the handle before the journal. That cancels a commit which has not begun, and waits for
  // one which has, so that the session's next owner finds the store at rest.
  [[nodiscard]] Handle commit(Journal& journal, Done done);

 private:
  struct Request;
  using Group = std::vector<Request*>;

  void store_queued(const Request& mine);
  void withdraw(Request& request);
  static void store(const Group& group);

  std::mutex mutex_;  // For the queue, and for the stage of each request.
  std::condition_variable stored_;
  Group queued_;
  Pool thread_;  // Last, so that it ends first.
};

}  // namespace perdure
