#pragma once

// Walks a whole data file, past any damage, and accounts for every page.

#include <functional>
#include <string>
#include <vector>

#include "checkpoints/lmdb/version.hpp"

namespace perdure::lmdb {

// Rows from `low` up to, but without, `high` may have been lost.
struct Gap {
  std::string low;
  std::string high;
};

struct Survey {
  std::vector<std::string> findings;
  std::vector<Gap> gaps;
};

// Visits each intact row. With a null `visit` it checks no row, and reads no page of a large value.
[[nodiscard]] Survey survey(const Version& version, const std::function<void(const Node&)>& visit);

// The same, and then those that a lost branch has put out of reach.
[[nodiscard]] Survey salvage(const Version& version, const std::function<void(const Node&)>& visit);

// Throws a `damaged` Error with the first findings, if there are any.
void require_sound(const Version& version, const Survey& found);

[[nodiscard]] std::string page_finding(const DataFile& file, PageNumber number);
[[nodiscard]] std::string row_finding(const Node& row);

}  // namespace perdure::lmdb
