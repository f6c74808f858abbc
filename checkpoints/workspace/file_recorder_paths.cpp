// Sparing the walk where it is known which paths may have changed. What is recorded must be what a
// walk would record, so anything but a plain change to a file falls back on one.

#include <algorithm>
#include <cctype>
#include <utility>

#include "checkpoints/workspace/file_recorder.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A look at one file costs about as much as this many of a walk.
constexpr std::size_t files_walked_for_a_look = 16;

// Where case is ignored, a file is listed as it was first spelt, and not as it was last written.
bool has_other_spelling(const std::string& root, const std::string& path) {
  std::string other = path;
  for (char& letter : other) {
    const auto byte = static_cast<unsigned char>(letter);
    letter = static_cast<char>(std::islower(byte) != 0 ? std::toupper(byte) : std::tolower(byte));
  }
  return other != path && !is_gone(root, other);
}

// The outermost first, without final slashes.
std::vector<std::string> folders_above(const std::string& path) {
  std::vector<std::string> folders;
  for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    folders.push_back(path.substr(0, end));
  }
  return folders;
}

bool bears_on_other_files(std::string_view path) {
  const std::string name = fold_case(path.substr(path.rfind('/') + 1));
  return name.empty() || name == ".git" ||
         std::ranges::any_of(ignore_files, [&](const auto& file) { return name == file.first; });
}

// Whether the folder of that file has an entry that is not among those that are gone.
bool has_neighbour(const Manifest& manifest, const std::string& path,
                   const std::set<std::string>& gone) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  auto other = manifest.lower_bound(folder);
  while (other != manifest.end() && gone.contains(other->first)) {
    ++other;
  }
  return other != manifest.end() && other->first.starts_with(folder);
}

}  // namespace

std::optional<FilesRecorded> FileRecorder::changes_at(const std::set<std::string>& paths,
                                                      const std::stop_token& stop) {
  return changes_without_walk(paths, false, stop);
}

std::optional<FilesRecorded> FileRecorder::changes_after_commands(std::set<std::string> paths,
                                                                  const std::stop_token& stop) {
  if (std::optional<std::set<std::string>> watched = take_watched()) {
    paths.merge(*watched);
    return changes_without_walk(paths, true, stop);
  }
  if (may_watch_ && is_large()) {
    watch_ = FileWatch::open(journal_->session().config.workspace.path,
                             manifest_.size() + last_walk_.rules_sums.size());
  }
  return changes(stop);
}

// Nothing, and no watch from then on, unless the watch has seen every change.
std::optional<std::set<std::string>> FileRecorder::take_watched() {
  std::optional<std::set<std::string>> paths = watch_ ? watch_->take_changed() : std::nullopt;
  if (watch_ && !paths) {
    may_watch_ = !watch_->is_refused();
    watch_.reset();
  }
  return paths;
}

std::optional<FilesRecorded> FileRecorder::changes_without_walk(const std::set<std::string>& paths,
                                                                bool with_repositories,
                                                                const std::stop_token& stop) {
  const Session& session = journal_->session();
  const FileTotals& before = session.work.files;
  const std::size_t looks = std::exchange(looks_before_walk_, 0);  // In case this throws.
  stop_ = stop;
  FilesRecorded found;
  found.directory = identity_of(session.config.workspace.path);
  found.bytes = before.bytes;
  if (looks == 0 || found.directory == 0 || found.directory != before.directory ||
      paths.size() > manifest_.size() / files_walked_for_a_look ||
      (with_repositories && !has_same_checkouts()) || !look_only_at(paths, found)) {
    return changes(stop);
  }
  looks_before_walk_ = looks - 1;
  found.changed = take_changed();
  // Only an empty folder has an entry.
  for (const FileEntry& entry : found.changed) {
    for (const std::string& folder : folders_above(entry.path)) {
      if (manifest_.erase(folder) > 0) {
        found.removed.push_back(folder);
      }
    }
  }
  if (with_repositories) {
    found.repositories = repositories_->changes();
  }
  if (found.changed.empty() && found.removed.empty() && found.repositories.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(found.removed);
  found.deleted = found.removed;
  found.count = manifest_.size();
  found.left_out = before.left_out;
  found.left_out_total = before.left_out_total;
  return found;
}

// Returns false, and removes no entry, if more has to change than the entries of these files, the
// total of bytes and the entries of folders that were empty.
bool FileRecorder::look_only_at(const std::set<std::string>& paths, FilesRecorded& changes) {
  const std::string& root = journal_->session().config.workspace.path;
  std::set<std::string> gone;
  for (const std::string& path : paths) {
    const auto known = manifest_.find(path);
    if (bears_on_other_files(path) || has_below(manifest_, path) ||
        (known != manifest_.end() && known->second.kind == FileKind::directory) ||
        last_walk_.left_out.contains(path) || last_walk_.left_out.contains(path + '/')) {
      return false;
    }
    if (!is_gone(root, path)) {
      if (!look_at_file(path, changes)) {
        return false;
      }
    } else if (known != manifest_.end()) {
      gone.insert(path);
    }
  }
  if (!std::ranges::all_of(
          gone, [&](const std::string& path) { return has_neighbour(manifest_, path, gone); })) {
    return false;
  }
  for (const std::string& path : gone) {
    changes.bytes -= manifest_.extract(path).mapped().size;
    changes.removed.push_back(path);
  }
  return true;
}

bool FileRecorder::look_at_file(const std::string& path, FilesRecorded& changes) {
  const auto was_a_file = [&](const std::string& folder) {
    const auto entry = manifest_.find(folder);
    return entry != manifest_.end() && entry->second.kind != FileKind::directory;
  };
  if (const auto known = manifest_.find(path); known != manifest_.end()) {
    changes.bytes -= known->second.size;
  } else if (std::ranges::any_of(folders_above(path), was_a_file) ||
             has_other_spelling(journal_->session().config.workspace.path, path)) {
    return false;
  }
  return walk_to(path, changes.bytes);
}

}  // namespace perdure
