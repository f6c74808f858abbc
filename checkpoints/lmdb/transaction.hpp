#pragma once

// A Transaction on LMDB, for one thread. It checks the key of each row that it gives, and of the
// rows on both sides of what it does not find. So a damaged key, or a search that one has led
// astray, throws a `damaged` Error instead of passing for an absent row.

#include <atomic>
#include <set>
#include <string>

#include "checkpoints/lmdb/api.hpp"

namespace perdure::lmdb {

class CheckedTransaction final : public Transaction {
 public:
  // Adds to `resident` an estimate of the memory that it makes the map take.
  CheckedTransaction(const File& file, unsigned flags, const std::string& directory,
                     std::atomic<std::size_t>& resident);

  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const override;
  [[nodiscard]] std::vector<Row> rows(const KeyRange& range, std::size_t limit) const override;
  void put(std::string_view key, std::string_view value) override;
  void erase_range(const KeyRange& range) override;

  // Adds to `keys` each that it puts or erases from now on.
  void note_keys_in(std::set<std::string>& keys) { written_keys_ = &keys; }

  // For a key that sorts after all others. It fills each page before it starts the next.
  void append(Row row);

  // The id of the last transaction that was committed before this one began.
  [[nodiscard]] std::size_t last_id() const;
  [[nodiscard]] MDB_stat statistics() const;
  [[nodiscard]] bool has_written() const { return has_written_; }

  // Whether it has removed a session, a blob or a note, whose bytes LMDB then leaves in the file.
  [[nodiscard]] bool has_deleted() const { return has_deleted_; }

  // Throws unless a walk over all keys meets as many as LMDB has counted. It reads no value.
  void check_count() const;

  void commit();

 private:
  [[nodiscard]] Row intact(Row stored) const;
  [[nodiscard]] std::optional<Row> seek(const Cursor& cursor, std::string_view key) const;
  void put_at(const Cursor& cursor, Row row, unsigned flags);
  void note_written(std::string_view key);
  void count_resident(std::string_view key, std::size_t bytes) const;

  TransactionHandle handle_;
  MDB_dbi table_;
  bool is_writable_;
  const std::string* directory_;
  std::atomic<std::size_t>* resident_;
  std::set<std::string>* written_keys_ = nullptr;
  bool has_written_ = false;
  bool has_deleted_ = false;
};

}  // namespace perdure::lmdb
