#include "checkpoints/lmdb/batches.hpp"

#include "checkpoints/lmdb/records.hpp"

namespace perdure {
namespace {

constexpr std::string_view tail_mark = "+";

// How many of a record's last bytes take less room in a leaf, which is often half empty too.
std::size_t tail_size(std::size_t record_size) {
  constexpr std::size_t page = 4096;  // On larger pages, a tail saves nothing and does no harm.
  constexpr std::size_t headers = 16 + lmdb::key_mark_size + 8;  // The page's, and the checksums.
  constexpr std::size_t longest_tail = 1800;
  const std::size_t rest = (headers + record_size) % page;
  return record_size > page && rest <= longest_tail ? rest : 0;
}

}  // namespace

void put_batch(Transaction& transaction, const std::string& session, const Batch& batch,
               Seq last_stored) {
  const std::string events = key_of(session, "e/");
  erase_numbered(transaction, events, {batch.span.first, last_stored});
  const std::string key = events + number_bytes(batch.span.last);
  const std::string record = number_bytes(batch.span.first) + batch.bytes;
  const std::size_t cut = record.size() - tail_size(record.size());
  put_checked(transaction, key, std::string_view(record).substr(0, cut));
  if (cut < record.size()) {
    put_checked(transaction, key + std::string(tail_mark), std::string_view(record).substr(cut));
  }
}

// A batch that has lost its tail does not decompress.
std::optional<Batch> find_batch(const Transaction& transaction, const std::string& session,
                                Seq seq) {
  const std::string events = key_of(session, "e/");
  const auto row = transaction.seek(events + number_bytes(seq), events);
  if (!row || row->key.size() != events.size() + sizeof(Seq)) {
    return std::nullopt;
  }
  std::string_view record = checked(*row);
  Batch batch{{take_number(record), number_after(events, row->key)}, std::string(record)};
  batch.bytes += get_checked(transaction, std::string(row->key).append(tail_mark)).value_or("");
  return batch;
}

}  // namespace perdure
