#pragma once

// Finds the leaves that were below a lost branch. A data file also holds earlier states of its
// leaves, with all their checksums right, and only the list of free pages tells which those are.

#include <string>
#include <vector>

#include "checkpoints/lmdb/version.hpp"

namespace perdure::lmdb {

// It holds every row from `low` up to, but without, `high`.
struct StrayLeaf {
  PageNumber page = 0;
  std::string low;
  std::string high;
};

// Among the pages in use that are not `reached`. None unless the list of free pages is beyond
// doubt.
[[nodiscard]] std::vector<StrayLeaf> stray_leaves(const Version& version,
                                                  const std::vector<bool>& reached);

}  // namespace perdure::lmdb
