#include "checkpoints/workspace/file_watch.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <tuple>
#include <utility>

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

namespace perdure {
namespace {

constexpr std::uint32_t file_events = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_DONT_FOLLOW;
constexpr std::uint32_t folder_events =
    IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | IN_DONT_FOLLOW;

// A user can have 128 instances of inotify by default.
constexpr std::size_t most_instances = 32;
constexpr std::size_t watches_reserved_at_once = 1024;

std::atomic<std::size_t> reserved_watches = 0;

std::size_t most_watches() {
  std::size_t limit = 0;
  std::ifstream("/proc/sys/fs/inotify/max_user_watches") >> limit;
  return limit / 4 * 3;
}

bool is_on_local_disk(const std::string& path) {
  constexpr std::array<std::uint32_t, 5> local = {EXT4_SUPER_MAGIC, 0x58465342 /* XFS */,
                                                  BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC};
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(local, static_cast<std::uint32_t>(system.f_type)) > 0;
}

auto version_of(const struct stat& status) {
  return std::tuple(status.st_mode, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace

std::unique_ptr<FileWatch> FileWatch::open(const std::string& root, std::size_t count) {
  struct stat status{};
  if (stat(root.c_str(), &status) != 0 || !is_on_local_disk(root)) {
    return nullptr;
  }
  auto watch = std::make_unique<FileWatch>(root, status.st_dev,
                                           Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)));
  if (!watch->events_ || !watch->reserve(std::max(count, most_watches() / most_instances))) {
    return nullptr;
  }
  watch->watched_.reserve(count);
  watch->inodes_.reserve(count);
  return watch;
}

FileWatch::FileWatch(std::string root, dev_t device, Descriptor events)
    : root_(std::move(root)), device_(device), events_(std::move(events)) {}

FileWatch::~FileWatch() {
  events_ = {};
  reserved_watches -= reserved_;
}

bool FileWatch::reserve(std::size_t count) {
  reserved_ += count;
  return (reserved_watches += count) <= most_watches();
}

void FileWatch::add(const std::string& path) {
  if (struct stat status{}; lstat((root_ + '/' + path).c_str(), &status) == 0) {
    add(path, status);
  }
}

// A link cannot change without a change to its folder.
void FileWatch::add(const std::string& path, const struct stat& status) {
  if (!is_whole_ || (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))) {
    return;
  }
  if (status.st_dev != device_ ||
      (watched_.size() == reserved_ && !reserve(watches_reserved_at_once))) {
    is_whole_ = false;
    is_refused_ = true;
    return;
  }
  auto known = watched_.find(status.st_ino);
  if (known == watched_.end()) {
    const int number = start_watching(path, status);
    if (number < 0) {
      return;
    }
    inodes_[number] = status.st_ino;
    known = watched_.emplace(status.st_ino, Watched{number}).first;
  }
  std::vector<std::string>& paths = known->second.paths;
  if (std::exchange(known->second.walk, walk_) != walk_) {
    paths.clear();
  }
  if (paths.empty() || paths.back() != path) {
    paths.push_back(path);
  }
}

// The folder's watch tells of what has gone meanwhile, and of what becomes readable.
int FileWatch::start_watching(const std::string& path, const struct stat& status) {
  const std::string whole = root_ + '/' + path;
  const int number = inotify_add_watch(events_.get(), whole.c_str(),
                                       S_ISDIR(status.st_mode) ? folder_events : file_events);
  struct stat now{};
  if (number < 0) {
    is_refused_ = errno != ENOENT && errno != ENOTDIR && errno != EACCES;
    is_whole_ = !is_refused_;
  } else if (lstat(whole.c_str(), &now) != 0 || now.st_ino != status.st_ino) {
    is_whole_ = false;  // There is no telling which inode has the watch.
  } else if (version_of(now) != version_of(status)) {
    changed_.insert(path);
  }
  return number;
}

void FileWatch::end_walk() {
  std::erase_if(watched_, [this](const auto& each) {
    const Watched& watched = each.second;
    if (watched.walk != walk_) {
      inotify_rm_watch(events_.get(), watched.number);
      inodes_.erase(watched.number);
    }
    return watched.walk != walk_;
  });
}

std::optional<std::set<std::string>> FileWatch::take_changed() {
  std::array<char, 16'384> buffer{};
  for (ssize_t size = 0; is_whole_ && size >= 0;) {
    size = TEMP_FAILURE_RETRY(read(events_.get(), buffer.data(), buffer.size()));
    is_whole_ = size > 0 || (size < 0 && errno == EAGAIN);
    for (std::size_t at = 0; std::cmp_less(at, size);) {
      inotify_event event{};
      std::memcpy(&event, &buffer[at], sizeof event);
      at += sizeof event;
      note_event(event.wd, event.mask, event.len > 0 ? &buffer[at] : "");
      at += event.len;
    }
  }
  return is_whole_ ? std::optional(std::exchange(changed_, {})) : std::nullopt;
}

void FileWatch::note_event(int number, std::uint32_t mask, std::string_view name) {
  is_whole_ = is_whole_ && (mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) == 0;
  const auto inode = inodes_.find(number);
  if (!is_whole_ || inode == inodes_.end()) {
    return;
  }
  for (const std::string& path : watched_.at(inode->second).paths) {
    changed_.insert((path.empty() || name.empty() ? path : path + '/') + std::string(name));
  }
  if ((mask & IN_IGNORED) != 0) {
    watched_.erase(inode->second);
    inodes_.erase(inode);
  }
}

}  // namespace perdure
