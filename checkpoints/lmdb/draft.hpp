#pragma once

// A new data file, which is written aside and then takes its place whole or not at all. It holds
// only what it is given. LMDB's own compacting copy would not do for that: it copies pages as they
// are, with the rows that were deleted from them and the keys that once parted them.

#include <atomic>
#include <functional>
#include <string>
#include <string_view>

#include "checkpoints/lmdb/transaction.hpp"
#include "checkpoints/lmdb/witness.hpp"

namespace perdure::lmdb {

// Starts the name of a file or folder in which a store is being written.
inline constexpr const char* draft_prefix = ".perdure-draft-";

// For one thread. A failure is an Error that names the directory.
class Draft {
 public:
  // It has room for the rows of a file of `length` bytes, and the owner and the mode of the file
  // that it is to replace.
  Draft(std::string directory, std::size_t length);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  // For a file that has grown to this length.
  void make_room(std::size_t length);

  // One transaction, which is not synced.
  void write(const std::function<void(CheckedTransaction&)>& body);
  void sync();

  // Syncs and closes it, and gives its witness.
  Witness finish();

  // Durably, in place of the directory's data file.
  void install();

 private:
  void explaining(const std::function<void()>& work) const;

  std::string directory_;
  std::string path_;
  File file_;
  std::size_t room_for_;
  std::atomic<std::size_t> resident_ = 0;
};

}  // namespace perdure::lmdb
