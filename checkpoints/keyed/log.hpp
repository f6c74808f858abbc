#pragma once

// A session's head, its inbox and its batches of events, as rows. Damage throws.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure {

// The entries after `drained`, up to `posted`, are in the inbox. So one lookup tells that it is
// empty, and an entry that is missing is noticed.
struct HeadRow {
  Seq seq = 0;
  std::uint64_t epoch = 0;
  std::uint64_t posted = 0;
  std::uint64_t drained = 0;
  std::string summary;
};

[[nodiscard]] std::string head_key(const std::string& session);

// The ids under which any record is stored, whether or not they have a head.
[[nodiscard]] std::vector<std::string> ids_with_records(const Transaction& transaction);

// A head that is lost, or has gone back to an earlier state, would have calls made again. So this
// throws if the session has an event or an inbox entry that its head does not count.
[[nodiscard]] std::optional<HeadRow> get_head_row(const Transaction& transaction,
                                                  const std::string& session);
void put_head_row(Transaction& transaction, const std::string& session, const HeadRow& row);

// With the inbox.
[[nodiscard]] std::optional<Head> read_head(const Transaction& transaction,
                                            const std::string& session);

// False, and no change, unless this is the next entry of a session that exists.
[[nodiscard]] bool add_to_inbox(Transaction& transaction, const std::string& session,
                                const InboxEntry& entry);

// It replaces all that the session has from its start on.
void put_batch(Transaction& transaction, const std::string& session, const Batch& batch);

// Among the batches that are stored under this id.
[[nodiscard]] Batch get_batch(const Transaction& transaction, const std::string& session, Seq seq);

}  // namespace perdure
