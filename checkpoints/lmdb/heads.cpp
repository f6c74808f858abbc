#include "checkpoints/lmdb/heads.hpp"

#include <utility>

#include "checkpoints/lmdb/records.hpp"

namespace perdure {

std::optional<HeadRow> get_head_row(const Transaction& transaction, const std::string& session) {
  auto bytes = get_checked(transaction, head_key(session));
  if (!bytes) {
    return std::nullopt;
  }
  return HeadRow{.seq = take_number(*bytes),
                 .epoch = take_number(*bytes),
                 .posted = take_number(*bytes),
                 .drained = take_number(*bytes),
                 .summary = std::string(*bytes)};
}

void put_head_row(Transaction& transaction, const std::string& session, const HeadRow& row) {
  put_checked(transaction, head_key(session),
              number_bytes(row.seq) + number_bytes(row.epoch) + number_bytes(row.posted) +
                  number_bytes(row.drained) + row.summary);
}

std::optional<Head> read_head(const Transaction& transaction, const std::string& session) {
  std::optional<HeadRow> row = get_head_row(transaction, session);
  if (!row) {
    return std::nullopt;
  }
  Head head{row->seq, row->epoch, std::move(row->summary), row->posted};
  for (std::uint64_t number = row->drained + 1; number <= row->posted; ++number) {
    const auto bytes = get_checked(transaction, key_of(session, "i/") + number_bytes(number));
    if (!bytes) {
      throw Error(Error::Kind::damaged, "a decision is missing");
    }
    head.inbox.push_back({number, std::string(*bytes)});
  }
  return head;
}

bool add_letter(Transaction& transaction, const std::string& session, const InboxEntry& letter) {
  std::optional<HeadRow> row = get_head_row(transaction, session);
  if (!row || letter.number != row->posted + 1) {
    return false;
  }
  row->posted = letter.number;
  put_head_row(transaction, session, *row);
  put_checked(transaction, key_of(session, "i/") + number_bytes(letter.number), letter.bytes);
  return true;
}

}  // namespace perdure
