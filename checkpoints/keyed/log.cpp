#include "checkpoints/keyed/log.hpp"

#include <utility>

#include "support/error_codes.hpp"

namespace perdure {
namespace {

constexpr std::string_view tail_mark = "+";

// LMDB gives a large value whole pages, the last of which is half empty on average: a fifth of the
// size of ten turns. So a short end goes in a row of its own. These figures are estimates, and a
// wrong one only costs room.
std::size_t tail_size(std::size_t record_size) {
  constexpr std::size_t page = 4096;
  constexpr std::size_t overhead = 64;
  constexpr std::size_t longest_tail = 1800;
  const std::size_t rest = (overhead + record_size) % page;
  return record_size > page && rest <= longest_tail ? rest : 0;
}

}  // namespace

std::string head_key(const std::string& session) { return "h/" + session; }

std::vector<std::string> ids_with_records(const Transaction& transaction) {
  std::vector<std::string> ids;
  KeyRange rest = under("s/");
  for (auto next = transaction.rows(rest, 1); !next.empty(); next = transaction.rows(rest, 1)) {
    ids.emplace_back(next[0].key.substr(2, next[0].key.find('/', 2) - 2));
    rest.first = under(key_of(ids.back(), "")).end;
  }
  return ids;
}

std::optional<HeadRow> get_head_row(const Transaction& transaction, const std::string& session) {
  auto bytes = get_checked(transaction, head_key(session));
  HeadRow row;
  if (bytes) {
    row = {take_number(*bytes), take_number(*bytes), take_number(*bytes), take_number(*bytes),
           std::string(*bytes)};
  }
  if (any_in(transaction, numbered(key_of(session, "e/"), {row.seq + 1, UINT64_MAX})) ||
      any_in(transaction, numbered(key_of(session, "i/"), {row.posted + 1, UINT64_MAX}))) {
    throw Error(Error::Kind::damaged, "a record is missing or damaged", ErrorCode::store_damaged);
  }
  return bytes ? std::optional(std::move(row)) : std::nullopt;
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

bool add_to_inbox(Transaction& transaction, const std::string& session, const InboxEntry& entry) {
  std::optional<HeadRow> row = get_head_row(transaction, session);
  if (!row || entry.number != row->posted + 1) {
    return false;
  }
  row->posted = entry.number;
  put_head_row(transaction, session, *row);
  put_checked(transaction, key_of(session, "i/") + number_bytes(entry.number), entry.bytes);
  return true;
}

void put_batch(Transaction& transaction, const std::string& session, const Batch& batch) {
  const std::string events = key_of(session, "e/");
  transaction.erase_range(numbered(events, {batch.span.first, UINT64_MAX}));
  const std::string key = events + number_bytes(batch.span.last);
  const std::string record = number_bytes(batch.span.first) + batch.bytes;
  const std::size_t cut = record.size() - tail_size(record.size());
  put_checked(transaction, key, std::string_view(record).substr(0, cut));
  if (cut < record.size()) {
    put_checked(transaction, key + std::string(tail_mark), std::string_view(record).substr(cut));
  }
}

// A batch that has lost its tail does not decompress.
Batch get_batch(const Transaction& transaction, const std::string& session, Seq seq) {
  const std::string events = key_of(session, "e/");
  const std::vector<Row> rows = transaction.rows(numbered(events, {seq, UINT64_MAX}), 1);
  if (!rows.empty() && rows[0].key.size() == events.size() + sizeof(Seq)) {
    std::string_view record = checked(rows[0]);
    Batch batch{Span{take_number(record), number_after(events, rows[0].key)}, std::string(record)};
    if (contains(batch.span, seq)) {
      const std::string tail = std::string(rows[0].key).append(tail_mark);
      batch.bytes += get_checked(transaction, tail).value_or("");
      return batch;
    }
  }
  throw Error(Error::Kind::damaged, "a record is missing");
}

}  // namespace perdure
