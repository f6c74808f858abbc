#pragma once

// A session's batches of events, as rows.
//
// LMDB gives a large value whole pages of its own, so the last of them is half empty on average: a
// fifth of the size of ten turns. Where little would be on that page, it goes in a row of its own.

#include <optional>
#include <string>

#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// It replaces all that the session has from its start on, which is up to `last_stored`.
void put_batch(Transaction& transaction, const std::string& session, const Batch& batch,
               Seq last_stored);

// The first that ends at or after `seq`.
[[nodiscard]] std::optional<Batch> find_batch(const Transaction& transaction,
                                              const std::string& session, Seq seq);

}  // namespace perdure
