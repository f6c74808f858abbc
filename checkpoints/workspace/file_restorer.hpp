#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "checkpoints/store.hpp"
#include "state/files.hpp"

namespace perdure {

// Brings a directory to a manifest. Unless keep() is called, all of it is undone with the object.
// It blocks, and is for one thread at a time.
class FileRestorer {
 public:
  // Only looks. `base` is what the directory is known to have held, and the store still has: a file
  // that is as it says may be replaced, and is removed if it is not wanted. Any other in the way is
  // a conflict. A file through which Git could run a program is passed over, with a warning.
  FileRestorer(std::string root, const Manifest& wanted, const Manifest& base);
  FileRestorer(const FileRestorer&) = delete;
  FileRestorer& operator=(const FileRestorer&) = delete;
  ~FileRestorer();

  // Whether a process died as it restored files there.
  [[nodiscard]] static bool was_cut_short(const std::string& root);

  // Those of the files at whose paths, and on the way to which, nothing is in the way.
  [[nodiscard]] static Manifest missing_from(const std::string& root, Manifest files);

  [[nodiscard]] const std::vector<std::string>& conflicts() const { return conflicts_; }
  [[nodiscard]] bool has_work() const { return !to_write_.empty() || !to_remove_.empty(); }

  // Writes the new files aside, and only then moves them into place. There must be no conflict.
  void restore(Store& store, const std::stop_token& stop = {});

  // Adds work that followed restore() to what is undone. `step` must not throw.
  void undo_with(std::function<void()> step) { undo_.push_back(std::move(step)); }
  void keep() { undo_.clear(); }

 private:
  [[nodiscard]] bool is_clear(const std::string& path, const Manifest& base) const;
  void make_directories(const std::filesystem::path& path);
  void move(const std::filesystem::path& from, const std::filesystem::path& to);

  std::string root_;
  std::vector<FileEntry> to_write_;
  std::vector<std::string> to_remove_;
  std::vector<std::string> empty_directories_;
  std::vector<std::string> conflicts_;
  std::vector<std::string> withheld_;
  std::filesystem::path aside_;
  std::vector<std::function<void()>> undo_;
};

}  // namespace perdure
