#pragma once

// The text of replies that are still being written. It is no part of any log. A host keeps it in
// memory, and copies it to the store a few times a second for those who follow from elsewhere.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "runtime/loop/world.hpp"

namespace perdure {

// Identifies a request to a model by its event. The time tells apart sessions that had one id.
struct RequestMark {
  Seq seq = 0;
  Milliseconds time = 0;
  bool operator==(const RequestMark&) const = default;
};

// Within one attempt at one request, the text only grows.
struct Draft {
  RequestMark asked;
  std::uint64_t attempt = 0;
  std::string text;
};

// It blocks. What it gives may be a little old, or be left from a request that is over.
[[nodiscard]] std::optional<Draft> read_draft(Store& store, const std::string& id);

// For the loop's thread. One transaction holds the drafts of all sessions, and a reply that ends
// quickly is never written. A write that fails costs only that others see the text later.
class Drafts {
 public:
  struct Live {
    Seq seq = 0;  // The session's last durable event.
    Draft draft;
  };

  // The store is null for a host that runs no session.
  Drafts(Store* store, EventLoop& loop, Pool& pool) : store_(store), loop_(&loop), pool_(&pool) {}
  Drafts(const Drafts&) = delete;
  Drafts& operator=(const Drafts&) = delete;
  ~Drafts();

  // The observer for a Driver of this session. It keeps the draft, and then tells `next`.
  [[nodiscard]] Observer keep(const Journal& journal, Observer next);

  // Null unless the session runs here.
  [[nodiscard]] const Live* find(const std::string& id) const;

 private:
  void note_change(const std::string& id);
  void write();
  [[nodiscard]] std::vector<SessionListing> take_changes();

  Store* store_;
  EventLoop* loop_;
  Pool* pool_;
  std::map<std::string, Live*> live_;
  std::set<std::string> changed_;
  std::set<std::string> stored_;
  Handle pending_;  // The pause before a write, or the write.
};

}  // namespace perdure
