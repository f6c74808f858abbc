#pragma once

// A store's directory as ordered keys, with a map that grows by itself. LMDB forbids opening one
// directory twice in a process, so all threads share one Database.
//
// Writes take turns, in order. Reads wait for no write, except at the few moments in a store's life
// when its map doubles. Each transaction first holds the file against its witness, and throws a
// `damaged` Error if it is shorter or older.
//
// LMDB keeps its last two commits and opens the one with the higher id, so one wrong bit can take
// the last commit back, and only the witness would tell. write_twice() therefore follows its commit
// with a twin that changes nothing. Both leave out the sync of the meta page, and the twin's sync
// of its pages stands in for the first one's. That makes two syncs, as for any commit.

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "checkpoints/lmdb/draft.hpp"
#include "checkpoints/lmdb/fair_mutex.hpp"
#include "checkpoints/lmdb/transaction.hpp"
#include "checkpoints/lmdb/witness.hpp"

namespace perdure {

inline constexpr std::string_view format_key = "format";
inline constexpr std::string_view format_version = "2";

// It only lacks rows that format 2 adds, so it is read as it is, and its next write migrates it.
inline constexpr std::string_view previous_format = "1";

// Every write stores its transaction's id here, by which an earlier state of the tree is noticed.
// Two flags follow it: that a twin is to come, and that the file has deleted bytes.
inline constexpr std::string_view transaction_key = "commit";

class Database final : public OrderedKeys {
 public:
  // Also if its data file is gone, which must not pass for a store that is yet to be made.
  [[nodiscard]] static bool exists(const std::string& directory);

  // Unless it exists. Its data file is whole or absent, so an empty one is always damage.
  static void create(const std::string& directory);

  // Its first transaction opens it.
  Database(std::string directory, bool writable);
  ~Database() override;

  void read(const std::function<void(const Transaction&)>& body) override;
  void write(const std::function<void(Transaction&)>& body) override;
  void write_twice(const std::function<void(Transaction&)>& body) override;
  void await_durable() override;

  // Whether a session, a blob or a note may have been removed since the file was written anew.
  [[nodiscard]] bool has_deleted_bytes();

  // Throws a `damaged` Error unless every key is sound and can be found. `visit` sees each row.
  void verify(const std::function<void(Row)>& visit);

  // Gives `directory` a data file that holds the rows of one instant, and no byte of any other.
  void copy_to(const std::string& directory);

  // The same, in place, for one thread at a time. Writes go on, and wait only while the last of
  // them are copied too. What they delete may stay in the new file. No other process may have it
  // open until `on_closed` is called.
  void compact(const std::function<void()>& on_closed);

 private:
  using Body = std::function<void(lmdb::CheckedTransaction&)>;
  using CopyStep = std::function<void(const lmdb::CheckedTransaction&, lmdb::CheckedTransaction&)>;
  enum class Role { whole, first, twin };  // Of a commit.

  void with_map(const std::function<void()>& work);
  void open();
  void shed_pages();
  void remap(std::size_t size);
  void transact(unsigned flags, const Body& body);
  void check_version(const lmdb::CheckedTransaction& transaction,
                     const lmdb::Witness& witness) const;
  void prepare_to_write(std::size_t id) const;
  void commit(lmdb::CheckedTransaction& transaction, Role role);
  [[nodiscard]] bool copy_beside_writes(lmdb::Draft& draft);
  [[nodiscard]] bool copy_again(lmdb::Draft& draft, const std::set<std::string>& keys);
  void copy_step(lmdb::Draft& draft, const CopyStep& step);
  [[nodiscard]] std::size_t length() const;

  std::string directory_;
  bool writable_;
  lmdb::WitnessFile witness_file_;
  std::atomic<std::size_t> resident_ = 0;  // Since the file was last mapped.
  std::atomic<std::size_t> synced_ = 0;    // The last commit that await_durable() has synced.
  lmdb::FairMutex writing_;
  // While compact() runs: the keys that it has to copy again. `writing_` guards them.
  std::optional<std::set<std::string>> written_keys_;
  std::shared_mutex map_;  // Shared by transactions, and exclusive to change any of the rest.
  lmdb::File file_;
  std::size_t map_size_ = 0;
  std::size_t resident_when_mapped_ = 0;  // Of the process's files. It is 0 until the first remap.
  Descriptor measure_;  // Of the data file. LMDB's own descriptor has an offset that it relies on.
};

}  // namespace perdure
