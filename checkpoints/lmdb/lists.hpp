#pragma once

// The two lists of an LMDB store's sessions: by time, and those that a worker may have to take.

#include <set>
#include <string>
#include <vector>

#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// Writes only what has changed, which at most commits is nothing.
void update_lists(Transaction& transaction, const Ownership& owner, const Commit& commit);
void remove_from_lists(Transaction& transaction, const std::string& session);

// After records were lost: gives each of these sessions one place, if need be at the end.
void mend_list(Transaction& transaction, const std::set<std::string>& sessions);

void poke(Transaction& transaction, const std::string& session);
[[nodiscard]] std::uint64_t pokes_of(const Transaction& transaction, const std::string& session);

[[nodiscard]] std::vector<Listed> list_recent(const Transaction& transaction, const Listed& after,
                                              std::size_t count);
[[nodiscard]] std::vector<std::string> list_claimable(const Transaction& transaction,
                                                      const std::vector<std::string>& agents);

}  // namespace perdure
