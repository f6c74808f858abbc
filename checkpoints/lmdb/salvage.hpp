#pragma once

// Reads what LMDB can still reach in a damaged file, and steps around the places where it fails or
// crashes. It takes over the process's fault signals, so it is only for a child process.

#include <functional>
#include <string>
#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure::lmdb {

struct Salvage {
  std::vector<KeyRange> gaps;   // Rows may have been lost in these, and only in these.
  std::size_t transaction = 0;  // The id of the one whose state was read.
};

// Visits each row whose key is intact, in no order. Its value may be damaged. Nobody else may have
// the store open. Throws a `damaged` Error if LMDB cannot open it.
[[nodiscard]] Salvage salvage(const std::string& directory, const std::function<void(Row)>& visit);

}  // namespace perdure::lmdb
