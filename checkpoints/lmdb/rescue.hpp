#pragma once

// Makes a sound store of what a damaged one still holds.

#include <string>

#include "checkpoints/lmdb/database.hpp"

namespace perdure {

// Throws a `damaged` Error for a record that only lists and deletions read, which get past damage.
void check_bookkeeping(const Transaction& transaction);

// Copies every intact row to a new store in `target`, and returns what the user has to know. A
// session or scope that may have lost a record is damaged there too, and not just smaller. Nobody
// else may have `source` open.
[[nodiscard]] std::string rescue_store(const std::string& source, const std::string& target);

}  // namespace perdure
