#include "checkpoints/lmdb/transaction.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace perdure::lmdb {
namespace {

constexpr std::string_view disorder = "its keys are out of order";

// With a page that is read, Linux maps its neighbours, which adds up for values on pages of their
// own. These are rough figures for one whose key is checked, and for one that is used.
constexpr std::size_t large_value = 1024;
constexpr std::size_t neighbours_of_start = std::size_t{64} << 10U;
constexpr std::size_t neighbours_of_whole = std::size_t{1} << 20U;

std::size_t resident_size(std::string_view value) {
  return value.size() + (value.size() > large_value ? neighbours_of_whole : 0);
}

}  // namespace

CheckedTransaction::CheckedTransaction(const File& file, unsigned flags,
                                       const std::string& directory,
                                       std::atomic<std::size_t>& resident)
    : handle_(begin(file, flags)),
      table_(file.table),
      is_writable_(flags != MDB_RDONLY),
      directory_(&directory),
      resident_(&resident) {}

Row CheckedTransaction::intact(Row stored) const {
  if (!stored.value.starts_with(key_checksum(stored.key))) {
    throw damage(*directory_, fmt::format("the record {:?} is wrong", stored.key.substr(0, 60)));
  }
  count_resident(stored.key, stored.value.size() > large_value ? neighbours_of_start : 0);
  return {stored.key, stored.value.substr(key_checksum_size)};
}

// Gives the first row at or after `key`, and leaves the cursor there.
std::optional<Row> CheckedTransaction::seek(const Cursor& cursor, std::string_view key) const {
  const std::optional<Row> next = step(cursor, MDB_SET_RANGE, key);
  if (!next || next->key != key) {
    const std::optional<Row> before = step(cursor, next ? MDB_PREV : MDB_LAST);
    if ((before && intact(*before).key >= key) || (next && next->key < key)) {
      throw damage(*directory_, disorder);
    }
    static_cast<void>(step(cursor, before ? MDB_NEXT : MDB_FIRST));
  }
  return next ? std::optional(intact(*next)) : std::nullopt;
}

// A search reads the same notes over and over, so those had better stay mapped.
void CheckedTransaction::count_resident(std::string_view key, std::size_t bytes) const {
  if (is_writable_ || !key.starts_with("n/")) {
    *resident_ += bytes;
  }
}

std::optional<std::string_view> CheckedTransaction::get(std::string_view key) const {
  const std::optional<Row> row = seek(open_cursor(handle_.get(), table_), key);
  if (!row || row->key != key) {
    return std::nullopt;
  }
  count_resident(key, resident_size(row->value));
  return row->value;
}

std::vector<Row> CheckedTransaction::rows(const KeyRange& range, std::size_t limit) const {
  const Cursor cursor = open_cursor(handle_.get(), table_);
  std::vector<Row> found;
  for (auto row = seek(cursor, range.first); row && row->key < range.end && limit > 0;) {
    found.push_back(*row);
    count_resident(row->key, resident_size(row->value));
    row = --limit > 0 ? step(cursor, MDB_NEXT) : std::nullopt;
    if (row) {
      row = intact(*row);
      if (row->key <= found.back().key) {
        throw damage(*directory_, disorder);
      }
    }
  }
  return found;
}

void CheckedTransaction::put(std::string_view key, std::string_view value) {
  const Cursor cursor = open_cursor(handle_.get(), table_);
  static_cast<void>(seek(cursor, key));
  count_resident(key, resident_size(value));
  put_at(cursor, {key, value}, 0);
}

void CheckedTransaction::append(Row row) {
  put_at(open_cursor(handle_.get(), table_), row, MDB_APPEND);
}

void CheckedTransaction::put_at(const Cursor& cursor, Row row, unsigned flags) {
  const std::string mark = key_checksum(row.key);
  MDB_val at = value_of(row.key);
  MDB_val room{mark.size() + row.value.size(), nullptr};
  require(mdb_cursor_put(cursor.get(), &at, &room, flags | MDB_RESERVE));
  std::ranges::copy(row.value, std::ranges::copy(mark, static_cast<char*>(room.mv_data)).out);
  note_written(row.key);
}

void CheckedTransaction::note_written(std::string_view key) {
  has_written_ = true;
  if (written_keys_ != nullptr) {
    written_keys_->emplace(key);
  }
}

void CheckedTransaction::erase_range(const KeyRange& range) {
  std::vector<std::string> keys;
  for (const Row& row : rows(range, SIZE_MAX)) {
    keys.emplace_back(row.key);
  }
  for (const std::string& key : keys) {
    MDB_val at = value_of(key);
    require(mdb_del(handle_.get(), table_, &at, nullptr));
    note_written(key);
    has_deleted_ =
        has_deleted_ || key.starts_with("h/") || key.starts_with("b/") || key.starts_with("n/");
  }
}

std::size_t CheckedTransaction::last_id() const {
  return mdb_txn_id(handle_.get()) - (is_writable_ ? 1 : 0);
}

MDB_stat CheckedTransaction::statistics() const { return lmdb::statistics(handle_.get(), table_); }

void CheckedTransaction::check_count() const {
  const Cursor cursor = open_cursor(handle_.get(), table_);
  const std::size_t expected = statistics().ms_entries;
  std::size_t met = 0;
  while (met <= expected && step(cursor, met == 0 ? MDB_FIRST : MDB_NEXT)) {
    ++met;
  }
  if (met != expected) {
    throw damage(*directory_, "its records do not add up");
  }
}

void CheckedTransaction::commit() { require(mdb_txn_commit(handle_.release())); }

}  // namespace perdure::lmdb
