#pragma once

// The part of LMDB that the store uses, with failures as Errors and a map that grows by itself. A
// Guard goes ahead of each step, so a row that is not found was never there, or was erased.

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoints/lmdb_guard.hpp"

struct MDB_env;
struct MDB_txn;

namespace perdure {

[[nodiscard]] std::string data_file_in(const std::string& directory);

// Views of keys and values last until the transaction ends or next writes.
class Transaction {
 public:
  struct Row {
    std::string_view key;
    std::string_view value;
  };

  // Adds the bytes that it touches to `touched`.
  Transaction(MDB_txn* transaction, lmdb::Guard& guard, std::size_t& touched);

  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const;

  // The first row at or after `key`, if its key starts with `prefix`.
  [[nodiscard]] std::optional<Row> seek(std::string_view key, std::string_view prefix) const;

  // Visits the rows whose keys start with `prefix`. It is for an index that is read over and over,
  // so it does not count as touching them, and their pages stay mapped. `visit` must not write.
  void scan(std::string_view prefix, const std::function<void(Row)>& visit) const;
  [[nodiscard]] std::optional<std::string_view> peek(std::string_view key) const;

  void put(std::string_view key, std::string_view value);
  void erase(std::string_view key);

  // For damage to the store as a whole.
  [[nodiscard]] Error damage(std::string_view finding) const {
    return guard_->version().file->damage(finding);
  }

 private:
  [[nodiscard]] std::optional<Row> peek_from(std::string_view key, std::string_view prefix) const;

  MDB_txn* transaction_;
  lmdb::Guard* guard_;
  std::size_t* touched_;
  unsigned database_ = 0;
};

// LMDB forbids opening one directory twice in a process. Transactions do not nest, so none is live
// when the map has to move.
class Database {
 public:
  // Also if its data file is gone, which must not pass for a store that is yet to be made.
  [[nodiscard]] static bool exists(const std::string& directory);

  // Unless it exists. Its data file is whole or absent, so an empty one is always damage.
  static void create(const std::string& directory);

  // Its first transaction opens it.
  Database(std::string directory, bool writable);

  void read(const std::function<void(const Transaction&)>& body);

  // Commits and syncs, unless `body` throws. It runs again if the map had to grow.
  void write(const std::function<void(Transaction&)>& body);

  // Throws a `damaged` Error unless every page and key is sound.
  void verify();

  // Gives `directory` a data file that holds what is in use at one instant, and nothing else.
  void copy_to(const std::string& directory);

  // The same, in place. Nobody else may have it open.
  void compact();

 private:
  using Clock = std::chrono::steady_clock;

  void open();
  void close();
  void transact(unsigned flags, const std::function<void(Transaction&)>& body);
  void measure();
  void renew_guard(std::size_t commit, bool writing);
  void guard(lmdb::Version version);
  void remap(std::size_t factor);

  std::string directory_;
  bool writable_;
  lmdb::WitnessFile witness_file_;
  std::unique_ptr<lmdb::DataFile> file_;
  std::unique_ptr<lmdb::Guard> guard_;
  Clock::time_point guarded_at_;
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_;
  std::size_t touched_ = 0;  // Since the file was last mapped.
};

}  // namespace perdure
