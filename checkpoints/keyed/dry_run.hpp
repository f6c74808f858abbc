#pragma once

// Finds out what a write would change, without keeping any other writer waiting. As on a remote
// database, each read is a transaction of its own, and the keys that the write watches tell whether
// they all saw the same.

#include <functional>
#include <optional>

#include "checkpoints/keyed/overlay.hpp"

namespace perdure {

struct PlannedWrite {
  Edits edits;
  std::map<std::string, std::optional<std::string>> watched;  // With the values that they had.
};

// Nothing if a key that `body` watches has changed meanwhile.
[[nodiscard]] std::optional<PlannedWrite> dry_run(OrderedKeys& keys,
                                                  const std::function<void(Transaction&)>& body);

// Whether the write would still make those edits.
[[nodiscard]] bool still_holds(const Transaction& transaction, const PlannedWrite& planned);

}  // namespace perdure
