#include "checkpoints/lmdb/strays.hpp"

#include <algorithm>
#include <map>

namespace perdure::lmdb {
namespace {

// What a branch says of a child's keys. It cannot say where the first starts, or the last ends.
struct Bounds {
  std::string low;
  std::string high;
};

void note_bounds(const Page& branch, std::map<PageNumber, Bounds>& bounds) {
  for (std::size_t child = 0; child < branch.nodes.size(); ++child) {
    const KeyRange range = range_of_child(branch, child, {.low = "", .high = ""});
    bounds[branch.nodes[child].page] = {std::string(range.low), std::string(range.high)};
  }
}

// The list of free pages is in leaves too, whose rows have no marks.
bool holds_rows(const Version& version, const Page& leaf) {
  return leaf.whole && is_in_order(leaf) &&
         std::ranges::any_of(leaf.nodes, [&](const Node& row) { return is_intact(version, row); });
}

}  // namespace

std::vector<StrayLeaf> stray_leaves(const Version& version, const std::vector<bool>& reached) {
  // A copy that was never written to has no witness, and no free page either.
  if (!version.free.whole || (!version.has_witness && version.meta.free.depth > 0)) {
    return {};
  }
  const DataFile& file = *version.file;
  std::vector<StrayLeaf> leaves;
  std::map<PageNumber, Bounds> bounds;
  for (PageNumber number = 0; number < reached.size(); ++number) {
    if (reached[number] || !is_in_use(version, number)) {
      continue;
    }
    if (const std::size_t of_one_value = file.pages_held({.page = number}); of_one_value > 0) {
      number += of_one_value - 1;
    } else if (const Page leaf = file.page(number, false); holds_rows(version, leaf)) {
      leaves.push_back(
          {number, std::string(leaf.nodes.front().key), std::string(leaf.nodes.back().key) + '\0'});
    } else if (const Page branch = file.page(number, true); branch.whole && is_in_order(branch)) {
      note_bounds(branch, bounds);
    }
  }
  for (StrayLeaf& leaf : leaves) {
    const Bounds& known = bounds[leaf.page];
    leaf.low = known.low.empty() ? leaf.low : std::min(leaf.low, known.low);
    leaf.high = std::max(leaf.high, known.high);
  }
  return leaves;
}

}  // namespace perdure::lmdb
