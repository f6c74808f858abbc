#pragma once

// The rules of forks: where a fork's history is stored, which blobs it holds, and what becomes of
// it when its parent is deleted. They are pure. A store reads the ancestries that they ask for, and
// carries out their plans in the same transaction, or in one that finds those unchanged.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/store.hpp"

namespace perdure {

// Nothing for a session that reads from no other.
using AncestryOf = std::function<std::optional<Ancestry>(const std::string& session)>;

// The session, or the ancestor, under whose id that record of `session` is stored.
[[nodiscard]] std::string keeper_of_event(const AncestryOf& ancestry_of, std::string session,
                                          Seq seq);
[[nodiscard]] std::string keeper_of_snapshot(const AncestryOf& ancestry_of, std::string session,
                                             int turn);

// `to` comes to hold each blob that `from` holds for an event in `needed`.
struct HoldCopy {
  std::string to;
  std::string from;
  Span needed;
};

struct Sharing {
  std::vector<HoldCopy> holds;
  std::map<std::string, Ancestry> links;  // New ancestries. One without a parent erases the old.
};

// For the commit that creates `fork`. Throws bad input unless its parent exists.
[[nodiscard]] Sharing plan_fork(const AncestryOf& ancestry_of, const std::string& fork,
                                const Ancestry& ancestry, bool parent_exists);

struct Inheritance {
  // This fork takes over the batches and snapshots up to that seq and turn.
  std::string heir;
  Seq shared = 0;
  int shared_turn = 0;
  Sharing sharing;
};

// For the deletion of `session`, whose ancestry is `own`. The fork that shares most inherits, and
// the others then read from it. Without forks, there is no heir.
[[nodiscard]] Inheritance plan_inheritance(const std::string& session,
                                           const std::optional<Ancestry>& own,
                                           const std::map<std::string, Ancestry>& forks);

}  // namespace perdure
