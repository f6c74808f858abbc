#pragma once

// What becomes of a session's forks when it is deleted. This is a pure rule, which each store
// carries out in the transaction of the deletion.

#include <map>
#include <optional>
#include <string>

#include "checkpoints/store.hpp"

namespace perdure {

struct Inheritance {
  // This fork takes over the batches, snapshots and holds on blobs up to that seq and turn.
  std::string heir;
  Seq shared = 0;
  int shared_turn = 0;

  // The new ancestry of every fork. One without a parent reads from no other session.
  std::map<std::string, Ancestry> links;
};

// The fork that shares most inherits, and the others then read from it. `own` is the ancestry of
// the session that goes. Without forks, there is no heir.
[[nodiscard]] Inheritance plan_inheritance(const std::optional<Ancestry>& own,
                                           const std::map<std::string, Ancestry>& forks);

}  // namespace perdure
