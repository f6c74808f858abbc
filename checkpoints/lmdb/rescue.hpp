#pragma once

// Makes a sound store of what a damaged one still holds.

#include <string>
#include <string_view>

namespace perdure {

// The ledger is an index of the logs. A rescue leaves it out, and it is then made again.
inline constexpr std::string_view ledger_prefix = "l/";

// Whether only lists and deletions read the record, which get past damage and so do not report it.
[[nodiscard]] bool is_bookkeeping(std::string_view key);

// Copies every intact row to a new store in `target`, and returns what the user has to know. A
// session or scope that may have lost a record is damaged there too, and not just smaller. Nobody
// else may have `source` open. It is only for a child process: see salvage.hpp.
[[nodiscard]] std::string rescue_store(const std::string& source, const std::string& target);

}  // namespace perdure
