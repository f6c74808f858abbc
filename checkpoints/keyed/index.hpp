#pragma once

// The rows of the indexes that are derived from the logs.

#include <string_view>
#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure {

// An index's row is also recorded under this prefix, on another page. A damaged page can hide rows
// and leave no trace on the others, and a ledger that lacked one would have a call made again.
inline constexpr std::string_view twin_prefix = "i/";

void apply_changes(Transaction& transaction, const std::vector<IndexChange>& changes);

// Throws a `damaged` Error unless the rows in this range agree with their twins.
[[nodiscard]] std::vector<Row> index_rows(const Transaction& transaction, const KeyRange& range);

}  // namespace perdure
