#pragma once

// Holds a running session to its agent's limits on sessions at once.

#include <exception>
#include <functional>
#include <optional>

#include "runtime/host/host.hpp"

namespace perdure {

// Nothing if the agent has neither limit.
[[nodiscard]] std::optional<Quota> quota_of(const Agent& agent);

// A session's place under its agent's quota. A claimed session comes with one, and any other waits
// here until one is free. A subagent runs in its root's.
//
// It is for the loop's thread, and the host and the journal outlive it. The place itself ends with
// the journal's ownership.
class Place {
 public:
  // Is called when may_go_on() has become true, or the store has failed.
  using OnTaken = std::function<void(const std::exception_ptr& failure)>;

  Place(Host& host, const Journal& journal, OnTaken on_taken);

  // Whether the session needs one, by the agent that it has now.
  [[nodiscard]] bool is_needed() const;
  [[nodiscard]] bool is_held() const { return is_held_; }

  // Call it now and then. Unless the session has a place or needs none, this tries to take one.
  // One that `is_asleep` for long gives its own up, and needs none until it is due or has mail.
  [[nodiscard]] bool may_go_on(bool is_asleep);

 private:
  Host* host_;
  const Journal* journal_;
  OnTaken on_taken_;
  bool is_held_ = false;
  bool has_waited_ = false;
  Handle job_;
};

}  // namespace perdure
