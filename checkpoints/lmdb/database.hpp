#pragma once

// The part of LMDB that the store uses, with failures as Errors and a map that grows by itself. A
// Guard goes ahead of each step, so a row that is not found was never there, or was erased.

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "checkpoints/lmdb/guard.hpp"
#include "support/os/threads.hpp"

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
  Transaction(MDB_txn* transaction, unsigned database, lmdb::Guard& guard, std::size_t& touched);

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
  unsigned database_;
  lmdb::Guard* guard_;
  std::size_t* touched_;
};

// LMDB forbids opening one directory twice in a process. Transactions do not nest, so a thread that
// has to move the map waits only for the other's.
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

  // Its jobs may write() while the thread that has this Database reads. That one's writes wait for
  // them.
  [[nodiscard]] SideThread& writer() { return writer_; }

  // Throws a `damaged` Error unless every page and key is sound.
  void verify();

  // Gives `directory` a data file that holds what is in use at one instant, and nothing else.
  void copy_to(const std::string& directory);

  // The same, in place. Nobody else may have it open.
  void compact();

 private:
  using Clock = std::chrono::steady_clock;

  // What one thread knows of the data file. To it, the other is like another process.
  struct View {
    std::unique_ptr<lmdb::DataFile> file;
    std::unique_ptr<lmdb::Guard> guard;
    Clock::time_point guarded_at;
    std::size_t touched = 0;  // Since it last mapped the file.
  };

  [[nodiscard]] std::shared_lock<std::shared_mutex> hold_map(View& view);
  void shed_pages(View& view);
  void open(View& view);
  void transact(View& view, unsigned flags, const std::function<void(Transaction&)>& body);
  static void measure(View& view);
  void renew_guard(View& view, std::size_t commit, bool writing);
  static void guard(View& view, lmdb::Version version);
  void remap(std::size_t factor);

  std::string directory_;
  bool writable_;
  lmdb::WitnessFile witness_file_;
  View own_view_;
  View writers_view_;
  std::shared_mutex map_;  // Shared by transactions, and exclusive to open, move or close the map.
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_;
  unsigned database_ = 0;
  SideThread writer_;  // Last, so that it ends first.
};

}  // namespace perdure
