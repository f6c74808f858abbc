#pragma once

// The Store that is a directory on this machine. A process may open a directory only once at a
// time, and its threads share that Store.

#include <memory>
#include <mutex>
#include <string>

#include "checkpoints/keyed/store.hpp"
#include "support/os/files.hpp"

namespace perdure {

class Database;

enum class Access { read, write };

// It adds the upkeep that a database server would do by itself.
class LocalStore final : public KeyedStore {
 public:
  LocalStore(std::string directory, Access access, std::shared_ptr<Database> database);

  [[nodiscard]] bool is_owned(const std::string& session) override;

  // For damage where no session or note is. Throws a `damaged` Error that says what is wrong.
  void verify_file();

  // Writes a whole store as of one instant, while others go on using this one.
  void copy_to(const std::string& directory);

  // Writes the data file anew, without its free pages or any byte that was deleted before. Other
  // threads go on writing meanwhile. False if another process has the store open.
  [[nodiscard]] bool rewrite();

  // Whether sessions or notes have been removed since then, and so may still be in the file.
  [[nodiscard]] bool has_deleted_bytes();

 private:
  std::shared_ptr<void> try_lock(const std::string& session) override;
  [[nodiscard]] bool has_previous_format();

  std::string directory_;
  std::string lock_file_;
  std::mutex rewriting_;
  Descriptor in_use_;
  Descriptor in_use_as_format_1_;
  std::shared_ptr<Database> database_;
};

[[nodiscard]] bool store_exists(const std::string& directory);

// Writing creates the directory and the store if need be; reading changes no data. A store of a
// newer format is refused untouched.
[[nodiscard]] std::unique_ptr<LocalStore> open_lmdb_store(const std::string& directory,
                                                          Access access);

// LocalStore::copy_to(), in a child process that damage may crash. If `source` is damaged, this
// copies what can be read, and throws a `store_rescued` Error that says how much that is.
void back_up_lmdb_store(const std::string& source, const std::string& target);

// The file that holds a store's locks: those on sessions, and those on running calls.
[[nodiscard]] std::string lock_file_of(const std::string& directory);

}  // namespace perdure
