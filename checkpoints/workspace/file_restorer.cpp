#include "checkpoints/workspace/file_restorer.hpp"

#include <algorithm>
#include <cstdio>
#include <ranges>

#include <fcntl.h>
#include <unistd.h>

#include "checkpoints/git/git_paths.hpp"
#include "checkpoints/packing.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "support/log.hpp"
#include "support/os/files.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view aside_name = ".perdure-restoring";

fs::file_type type_at(const fs::path& path) {
  std::error_code absent;
  return fs::symlink_status(path, absent).type();
}

// The first of the directories on the way to `path` that is something else, such as a link.
std::string obstacle(const std::string& root, const std::string& path) {
  for (std::size_t slash = path.find('/'); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    const fs::file_type type = type_at(root + '/' + path.substr(0, slash));
    if (type != fs::file_type::directory) {
      return type == fs::file_type::not_found ? "" : path.substr(0, slash);
    }
  }
  return {};
}

bool is_on_disk(const std::string& root, const FileEntry& entry) {
  const std::optional<FileEntry> found =
      obstacle(root, entry.path).empty() ? entry_on_disk(root, entry.path) : std::nullopt;
  return found && same_content(*found, entry);
}

// Whether it lies among the files that are set aside, where a link is not yet at its own path, or
// in a repository that Git has made here. No configuration ever comes as a file.
bool is_reserved(const std::string& root, const std::string& path) {
  std::string lower = '/' + path + '/';
  std::ranges::transform(lower, lower.begin(), to_lower);
  constexpr std::string_view git = "/.git/";
  const std::size_t at = lower.find(git);
  return lower.starts_with('/' + std::string(aside_name) + '/') ||
         (at != std::string::npos && type_at(root + ('/' + path + '/').substr(0, at + git.size()) +
                                             "config") != fs::file_type::not_found);
}

// The plan has no such path, but a file system may take two names for one.
void require_no_obstacle(const std::string& root, const std::string& path) {
  if (!obstacle(root, path).empty()) {
    throw bad_input("'" + brief(path, 200) + "' lies below a file or a link");
  }
}

void write_entry(const FileEntry& entry, const fs::path& place, Store& store) {
  if (entry.kind == FileKind::link) {
    fs::create_symlink(entry.target, place);
    return;
  }
  if (entry.kind == FileKind::directory) {
    fs::create_directory(place);
    return;
  }
  const Descriptor file(open(place.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             entry.kind == FileKind::executable ? 0777 : 0666));
  if (!file) {
    throw_system_failure("cannot write " + entry.path);
  }
  for (const std::string& hash : entry.chunks) {
    write_all(file.get(), entry.path, decompress(store.blob(hash)));
  }
}

}  // namespace

FileRestorer::FileRestorer(std::string root, const Manifest& wanted, const Manifest& base)
    : root_(std::move(root)) {
  const auto will_exist = [&](const std::string& path) {
    return wanted.contains(path) || has_below(wanted, path) ||
           type_at(root_ + '/' + path) != fs::file_type::not_found;
  };
  for (const auto& [path, entry] : wanted) {
    if (controls_git(path, entry.kind == FileKind::link, will_exist) || is_reserved(root_, path)) {
      withheld_.push_back(path);
      continue;
    }
    if (entry.kind == FileKind::directory) {
      empty_directories_.push_back(path);
    }
    if (is_on_disk(root_, entry)) {
      continue;
    }
    const std::string blocker = obstacle(root_, path);
    const std::string& in_the_way = blocker.empty() ? path : blocker;
    if (!is_clear(in_the_way, base)) {
      conflicts_.push_back(in_the_way);
    } else if (type_at(root_ + '/' + in_the_way) != fs::file_type::not_found) {
      to_remove_.push_back(in_the_way);
    }
    to_write_.push_back(entry);
  }
  for (const auto& [path, entry] : base) {
    const bool is_needed = wanted.contains(path) || has_below(wanted, path);
    if (!is_needed && !is_reserved(root_, path) && is_on_disk(root_, entry) &&
        is_clear(path, base)) {
      to_remove_.push_back(path);
    }
  }
}

bool FileRestorer::was_cut_short(const std::string& root) {
  return fs::exists(fs::path(root) / aside_name);
}

Manifest FileRestorer::missing_from(const std::string& root, Manifest files) {
  std::erase_if(files, [&](const auto& file) {
    return !obstacle(root, file.first).empty() ||
           type_at(root + '/' + file.first) != fs::file_type::not_found;
  });
  return files;
}

FileRestorer::~FileRestorer() {
  for (const auto& step : undo_ | std::views::reverse) {
    step();
  }
  if (std::error_code ignored; !aside_.empty()) {
    fs::remove_all(aside_, ignored);
  }
}

// Whether removing what is at `path` would lose nothing.
bool FileRestorer::is_clear(const std::string& path, const Manifest& base) const {
  const fs::path place = root_ + '/' + path;
  if (type_at(place) == fs::file_type::directory) {
    return std::all_of(fs::directory_iterator(place), {}, [&](const fs::directory_entry& child) {
      return is_clear(path + '/' + child.path().filename().string(), base);
    });
  }
  return type_at(place) == fs::file_type::not_found ||
         (base.contains(path) && is_on_disk(root_, base.at(path)));
}

void FileRestorer::make_directories(const fs::path& path) {
  if (!fs::is_directory(path)) {
    make_directories(path.parent_path());
    fs::create_directory(path);
    undo_.emplace_back([path] { rmdir(path.c_str()); });
  }
}

void FileRestorer::move(const fs::path& from, const fs::path& to) {
  fs::rename(from, to);
  undo_.emplace_back([from, to] { std::rename(to.c_str(), from.c_str()); });
}

void FileRestorer::restore(Store& store, const std::stop_token& stop) {
  PERDURE_CHECK(conflicts_.empty());
  if (!withheld_.empty()) {
    log_warning(
        "these files are not written, as their place is a repository's or Perdure's, or Git could "
        "run a program through them: " +
        brief(join(withheld_, ", "), 600));
  }
  make_directories(root_);
  aside_ = fs::path(root_) / aside_name;
  fs::remove_all(aside_);
  if (!has_work()) {
    return;
  }
  fs::create_directory(aside_);
  undo_.emplace_back([aside = aside_] {
    std::error_code ignored;
    fs::remove_all(aside, ignored);
  });
  for (std::size_t i = 0; i < to_write_.size(); ++i) {
    throw_if_stopped(stop);
    write_entry(to_write_[i], aside_ / std::to_string(i), store);
  }
  for (std::size_t i = 0; i < to_remove_.size(); ++i) {
    const fs::path old = fs::path(root_) / to_remove_[i];
    if (obstacle(root_, to_remove_[i]).empty() && type_at(old) != fs::file_type::not_found) {
      move(old, aside_ / ("old-" + std::to_string(i)));
      // A directory that the manifest needs is made again below.
      for (fs::path emptied = old.parent_path(); emptied != root_ && fs::is_empty(emptied);
           emptied = emptied.parent_path()) {
        move(emptied, aside_ / ("empty-" + std::to_string(undo_.size())));
      }
    }
  }
  for (std::size_t i = 0; i < to_write_.size(); ++i) {
    const fs::path place = fs::path(root_) / to_write_[i].path;
    require_no_obstacle(root_, to_write_[i].path);
    make_directories(place.parent_path());
    move(aside_ / std::to_string(i), place);
  }
  for (const std::string& path : empty_directories_) {
    require_no_obstacle(root_, path);
    make_directories(fs::path(root_) / path);
  }
  if (syncfs(open_to_read(root_).get()) != 0) {
    throw system_failure("cannot sync " + root_);
  }
}

}  // namespace perdure
