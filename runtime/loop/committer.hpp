#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "checkpoints/journal.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"

namespace perdure {

// Commits the journals of one store in groups. While one transaction syncs, the outcomes of other
// sessions pile up for the next, so the busier it gets the larger its groups.
//
// Mostly the store's writer thread does this, if it has one, so that the loop goes on meanwhile.
// Otherwise the loop does, at the end of its round.
class Committer {
 public:
  using Done = std::function<void(const std::exception_ptr& failure)>;

  explicit Committer(EventLoop& loop);

  // Drop the handle before the journal. That waits for a commit which the writer thread has.
  [[nodiscard]] Handle commit(Journal& journal, Done done);

 private:
  struct Request;
  using Group = std::vector<std::shared_ptr<Request>>;

  [[nodiscard]] bool should_hand_over() const;
  [[nodiscard]] Group take_waiting();
  void commit_here();
  void hand_over(SideThread& writer);
  void commit_queued();
  void collect();
  static void store(const Group& group);
  static void report(const Group& group);

  EventLoop* loop_;
  Group waiting_;
  Handle due_;
  std::size_t handed_over_ = 0;  // And not collected yet.
  Descriptor bell_;              // The writer thread rings it.
  Handle listening_;

  std::mutex mutex_;  // For these two, which the writer thread uses too.
  Group queued_;
  Group finished_;
};

}  // namespace perdure
