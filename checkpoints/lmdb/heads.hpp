#pragma once

// A session's head and its inbox, as rows.

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// The letters after `drained`, up to `posted`, are in the inbox. So one lookup tells that it is
// empty, and a letter that is missing is noticed.
struct HeadRow {
  Seq seq = 0;
  std::uint64_t epoch = 0;
  std::uint64_t posted = 0;
  std::uint64_t drained = 0;
  std::string summary;
};

[[nodiscard]] std::optional<HeadRow> get_head_row(const Transaction& transaction,
                                                  const std::string& session);
void put_head_row(Transaction& transaction, const std::string& session, const HeadRow& row);

// With the inbox.
[[nodiscard]] std::optional<Head> read_head(const Transaction& transaction,
                                            const std::string& session);

// False, and no change, unless this is the next letter of a session that exists.
[[nodiscard]] bool add_letter(Transaction& transaction, const std::string& session,
                              const InboxEntry& letter);

}  // namespace perdure
