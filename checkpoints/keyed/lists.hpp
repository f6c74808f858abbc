#pragma once

// The lists of sessions, as rows: by time, and those that a worker may have to take, now or when
// they wake. The logs are what counts, so a damaged row stops nothing here, and the next commit
// mends it.

#include <set>
#include <string>
#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure {

// Writes only what has changed, which at most commits is nothing.
void update_lists(Transaction& transaction, const Ownership& owner, const Commit& commit);
void remove_from_lists(Transaction& transaction, const std::string& session);

// After records were lost: gives each of these sessions one place, if need be at the end.
void mend_list(Transaction& transaction, const std::set<std::string>& sessions);

// Lets workers claim the session until an owner commits that has seen the new count.
void wake(Transaction& transaction, const std::string& session);
[[nodiscard]] std::uint64_t wake_count_of(const Transaction& transaction,
                                          const std::string& session);

[[nodiscard]] std::vector<Listed> list_recent(const Transaction& transaction, const Listed& after,
                                              std::size_t count);
[[nodiscard]] std::vector<std::string> list_claimable(const Transaction& transaction,
                                                      const std::vector<std::string>& agents);

}  // namespace perdure
