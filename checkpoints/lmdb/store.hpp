#pragma once

#include <memory>
#include <string>

#include "checkpoints/store.hpp"

namespace perdure {

// A store that is a directory, and the upkeep that a database server would do by itself.
class LocalStore : public Store {
 public:
  // For damage where no session or note is. Throws a `damaged` Error that says what is wrong, and
  // how to save the rest.
  virtual void verify_file() = 0;

  // Writes a whole store as of one instant, while others go on using this one.
  virtual void back_up(const std::string& directory) = 0;

  // Rewrites the data file without its free pages, after which this object must not be used. False
  // if another process has the store open.
  [[nodiscard]] virtual bool shrink() = 0;
};

enum class Access { read, write };

[[nodiscard]] bool store_exists(const std::string& directory);

// Writing creates the directory and the store if need be; reading changes no data. A store of a
// newer format is refused untouched.
[[nodiscard]] std::unique_ptr<LocalStore> open_lmdb_store(const std::string& directory,
                                                          Access access);

// The file that holds a store's locks: those on sessions, and those on running calls.
[[nodiscard]] std::string lock_file_of(const std::string& directory);

}  // namespace perdure
