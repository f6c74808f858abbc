#pragma once

// Has the kernel say which paths of a large workspace may have changed, by inotify(7).
//
// Each file has a watch of its own, since a folder's does not see a write through a hard link that
// is elsewhere. A write through a mapping is reported only once the file is let go, which has
// happened by the time that its process has ended. Another machine's writes are never reported, so
// only local file systems are watched.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <sys/stat.h>

#include "support/os/files.hpp"

namespace perdure {

// It blocks, also as it is destroyed, and is for one thread at a time.
class FileWatch {
 public:
  // Null unless about `count` files and folders can be watched there. A process leaves a quarter of
  // the user's watches to other programs.
  [[nodiscard]] static std::unique_ptr<FileWatch> open(const std::string& root, std::size_t count);

  FileWatch(std::string root, dev_t device, Descriptor events);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  // Call it before the folder is listed or the file is read. The root's path is empty.
  void add(const std::string& path, const struct stat& status);
  void add(const std::string& path);

  // Around a walk that adds every path. What it does not add is watched no longer.
  void begin_walk() { ++walk_; }
  void end_walk();

  // Since the last time. Nothing if some may be missing, and from then on.
  [[nodiscard]] std::optional<std::set<std::string>> take_changed();

  // Whether it has met something that cannot be watched, as a new watch would.
  [[nodiscard]] bool is_refused() const { return is_refused_; }

 private:
  struct Watched {
    int number = -1;
    std::uint64_t walk = 0;
    std::vector<std::string> paths;
  };
  [[nodiscard]] bool reserve(std::size_t count);
  [[nodiscard]] int start_watching(const std::string& path, const struct stat& status);
  void note_event(int number, std::uint32_t mask, std::string_view name);

  std::string root_;
  dev_t device_;
  Descriptor events_;
  std::size_t reserved_ = 0;
  std::unordered_map<ino_t, Watched> watched_;
  std::unordered_map<int, ino_t> inodes_;  // By the number of their watch.
  std::set<std::string> changed_;
  std::uint64_t walk_ = 0;
  bool is_whole_ = true;
  bool is_refused_ = false;
};

}  // namespace perdure
