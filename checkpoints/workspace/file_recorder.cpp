// The walk over a workspace. file_recorder_paths.cpp decides when it can be spared.

#include "checkpoints/workspace/file_recorder.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <iterator>
#include <memory>
#include <system_error>
#include <unordered_set>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "checkpoints/git/git_paths.hpp"
#include "support/error.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/key_files.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_left_out = 100;
constexpr std::size_t overlap_bytes = 16'384;  // So that a secret across two chunks is seen whole.
constexpr std::string_view holds_a_secret = "it holds a secret";

bool is_for_a_secret(std::string_view reason) {
  return reason == holds_a_secret || reason == tracked_with_a_secret;
}

// Every command pays for a walk. Looking names up in their open directory, and parsing no paths,
// makes it several times faster than std::filesystem.
class Directory {
 public:
  // It lists all names, or else `only` that one.
  Directory(const std::string& path, std::string_view only)
      : stream_(opendir(path.c_str())), is_listed_(only.empty()) {
    if (!stream_) {
      throw_if_shortage("cannot read " + path);  // Or its files would be recorded as removed.
      problem = std::generic_category().message(errno);
      return;
    }
    if (!is_listed_) {
      names.emplace_back(only);
      return;
    }
    while (const dirent* entry = readdir(stream_.get())) {
      if (const std::string_view name = entry->d_name; name != "." && name != "..") {
        names.emplace_back(name);
      }
    }
    std::ranges::sort(names);
  }

  bool look_at(const std::string& name, struct stat& status) const {
    return fstatat(dirfd(stream_.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
  }

  [[nodiscard]] bool has(const std::string& name) const {
    struct stat status{};
    return is_listed_ ? std::ranges::binary_search(names, name) : look_at(name, status);
  }

  std::vector<std::string> names;
  Refusal problem;

 private:
  struct Closer {
    void operator()(DIR* stream) const { closedir(stream); }
  };
  std::unique_ptr<DIR, Closer> stream_;
  bool is_listed_;
};

// Whether the file that was `written`, or a folder above it, is now of the other kind.
bool was_replaced(std::string_view written, std::string_view path, bool is_folder) {
  return !written.empty() && is_folder == (path == written);
}

// Bundles and drafts. Taking or listing them would make each export change what the next one holds.
bool is_perdures_own(const std::string& name) {
  return name.starts_with(".perdure-") || name.ends_with(".perdure");
}

std::string_view why_ignored(Ruler ruler) {
  return ruler == Ruler::git ? "it is ignored by .gitignore" : "it is ignored by .perdureignore";
}

// A secret that is not set cannot be searched for, so a file that held one is taken to hold it
// still.
bool may_hold_unset_secret(const Session& session, const Secrets& secrets,
                           const std::string& path) {
  const auto is_unset = [&](const std::string& name) {
    return secret_value(secrets, name).empty();
  };
  const auto held_one = [&](const LeftOut& file) {
    return file.path == path && is_for_a_secret(file.reason);
  };
  return std::ranges::any_of(session.work.files.left_out, held_one) &&
         std::ranges::any_of(secret_names(session.config.agent), is_unset);
}

Refusal check_name(const std::string& root, const FileEntry& entry, bool may_hold_credentials) {
  if (!may_hold_credentials && is_credential_path(entry.path)) {
    return "it may hold credentials";
  }
  const auto exists = [&](const std::string& other) { return !is_gone(root, other); };
  if (controls_git(entry.path, entry.kind == FileKind::link, exists)) {
    return "Git could run a program through it";
  }
  return {};
}

// A key that is under version control is a sample, or is shared with the repository anyway.
bool holds_untracked_key(const FileEntry& entry, std::string_view text) {
  return !entry.tracked && (holds_private_key(text) || is_key_file(entry.path, text));
}

}  // namespace

struct FileRecorder::Walk {
  std::string root;
  const Secrets* secrets;
  std::string_view only;   // If the walk goes straight to one file: its path.
  std::size_t others = 0;  // The files that such a walk does not meet.
  std::vector<IgnoreRule> rules;
  Findings found;
  std::unordered_set<const FileEntry*> present;
  std::uint64_t bytes = 0;
  FilesRecorded changes;
  std::vector<LeftOut> ignored;  // Listed last, so that they crowd out no other.
  // A tracked path that .perdureignore names, by the folder of its checkout.
  std::map<std::string, std::string> withheld;

  [[nodiscard]] std::optional<Ruler> ruler_of(const std::string& path, bool is_folder,
                                              bool is_in_ignored_folder) const {
    const std::optional<Ruler> ruler = ignored_by(rules, path, is_folder);
    return !ruler && is_in_ignored_folder ? Ruler::git : ruler;
  }

  // One that holds a secret is always listed, which is how it is known while the secret is unset.
  void leave_out(const std::string& path, const std::string& reason) {
    ++changes.left_out_total;
    found.left_out.insert(path);
    if (changes.left_out.size() < most_left_out || is_for_a_secret(reason)) {
      changes.left_out.push_back({redact(*secrets, path), redact(*secrets, reason)});
    }
  }

  void ignore(const std::string& name, bool is_folder, std::string_view reason) {
    const std::string path = is_folder ? name + '/' : name;
    ++changes.left_out_total;
    found.left_out.insert(path);
    if (ignored.size() < most_left_out) {
      ignored.push_back({redact(*secrets, path), std::string(reason)});
    }
  }
};

struct FileRecorder::Folder {
  std::string path;                 // Relative, with a final slash, or empty for the root.
  std::uint64_t rules_sum = 1;      // Of the ignore rules in force there.
  bool has_same_rules = false;      // As at the last walk, so a path that was wanted still is.
  bool is_ignored = false;          // By Git's rules. It is entered for the files that Git tracks.
  const GitIndex* index = nullptr;  // Of the nearest checkout, if there is one.
  std::string checkout;             // That one's path, like `path`.
  std::string above;  // If that one is around the workspace: the workspace's path in it.
};

FileRecorder::FileRecorder(Journal& journal, std::string store, Secrets secrets)
    : journal_(&journal), store_(std::move(store)), secrets_(std::move(secrets)) {}

std::optional<FilesRecorded> FileRecorder::changes(const std::stop_token& stop) {
  const Session& session = journal_->session();
  const FileTotals& before = session.work.files;
  stop_ = stop;
  looks_before_walk_ = 0;
  Walk state{.root = session.config.workspace.path, .secrets = &secrets_};
  FilesRecorded& changes = state.changes;
  changes.directory = identity_of(state.root);
  if (changes.directory == 0 && is_borrowing(session)) {
    return std::nullopt;
  }
  if (!repositories_) {
    PERDURE_CHECK(before.recorded_at <= journal_->committed());
    FileHistory history = before.recorded_at == 0
                              ? FileHistory()
                              : file_history_at(open_log(journal_->store(), journal_->id()).value(),
                                                before.recorded_at);
    manifest_ = std::move(history.files);
    has_tracked_ =
        std::ranges::any_of(manifest_, [](const auto& file) { return file.second.tracked; });
    repositories_.emplace(*journal_, secrets_, std::move(history.repositories));
  }
  state.present.reserve(manifest_.size());
  repositories_->begin_walk();
  static_cast<void>(take_watched());  // The walk finds those too.
  if (watch_) {
    watch_->begin_walk();
    watch_->add("");
  }
  walk(state, root_folder(state));
  if (watch_ && watch_->is_refused()) {
    static_cast<void>(take_watched());  // It may hold all the watches that the user had left.
  } else if (watch_) {
    watch_->end_walk();
  }
  note_missing(state);
  last_walk_ = std::move(state.found);
  changes.changed = take_changed();
  looks_before_walk_ = manifest_.size() / files_a_look;

  std::ranges::move(state.ignored, std::back_inserter(changes.left_out));
  changes.repositories = repositories_->changes();
  if (changes.changed.empty() && changes.removed.empty() && changes.repositories.empty() &&
      changes.left_out == before.left_out && changes.left_out_total == before.left_out_total &&
      !is_borrowing(session)) {
    return std::nullopt;
  }
  changes.count = manifest_.size();
  changes.bytes = state.bytes;
  return std::move(changes);
}

// Returns whether the file is in the manifest now. `bytes` is the total of all others, and then of
// all.
bool FileRecorder::walk_to(const std::string& path, std::uint64_t& bytes) {
  Walk state{.root = journal_->session().config.workspace.path,
             .secrets = &secrets_,
             .only = path,
             .others = manifest_.size() - manifest_.count(path),
             .bytes = bytes};
  walk(state, root_folder(state));
  bytes = state.bytes;
  return !state.present.empty();
}

// Whether Git tracks the files that it did at the last walk, and the same repositories can come
// along. It looks at those as a walk does.
bool FileRecorder::has_same_checkouts() {
  Walk state{.root = journal_->session().config.workspace.path, .secrets = &secrets_};
  static_cast<void>(root_folder(state));
  repositories_->begin_walk();
  const auto tracks_the_same = [&](const auto& checkout) {
    GitIndex& index = indexes_[checkout.first];
    index.refresh(state.root, state.root + '/' + checkout.first);
    return index.sum() == checkout.second;
  };
  const auto has_same_fate = [&](const auto& repository) {
    return repositories_->look_at(repository.first) == repository.second;
  };
  return state.found.tracked_from_above == last_walk_.tracked_from_above &&
         std::ranges::all_of(last_walk_.tracked, tracks_the_same) &&
         std::ranges::all_of(last_walk_.repositories, has_same_fate);
}

std::vector<FileEntry> FileRecorder::take_changed() {
  std::vector<FileEntry> entries;
  for (const std::string& path : std::exchange(changed_, {})) {
    if (const auto entry = manifest_.find(path); entry != manifest_.end()) {
      entries.push_back(entry->second);
    }
  }
  return entries;
}

// A file is seen to be deleted only if it is gone from the very directory that had it.
void FileRecorder::note_missing(Walk& state) {
  FilesRecorded& changes = state.changes;
  const FileTotals& before = journal_->session().work.files;
  for (auto known = manifest_.begin(); manifest_.size() > state.present.size();) {
    if (state.present.contains(&known->second)) {
      ++known;
    } else {
      changes.removed.push_back(known->first);
      known = manifest_.erase(known);
    }
  }
  std::ranges::copy_if(changes.removed, std::back_inserter(changes.deleted),
                       [&](const std::string& path) {
                         return is_gone(state.root, path) || has_below(manifest_, path);
                       });
  const std::uint64_t directory = identity_of(state.root);
  if (directory == before.directory && directory != 0) {
    return;
  }
  const std::size_t missing = std::exchange(changes.deleted, {}).size();
  if (directory == 0 || (before.directory != 0 && missing > 0 && missing == before.count)) {
    throw bad_input(
        fmt::format("the workspace {} was removed or replaced while it was in use", state.root),
        ErrorCode::missing_workspace, {{"session", journal_->id()}});
  }
  if (missing > 0) {
    log_warning(
        fmt::format("session {} goes on without {} of its files, which are not in {}. Its earlier "
                    "turns keep them",
                    journal_->id(), missing, state.root));
  }
}

// A workspace may be a folder of a larger checkout. That says which files are tracked, but its
// history is also that of other folders, and so is none of the session's.
FileRecorder::Folder FileRecorder::root_folder(Walk& state) {
  std::filesystem::path checkout = state.root;
  for (std::error_code absent; !exists(checkout / ".git", absent);
       checkout = checkout.parent_path()) {
    if (!checkout.has_relative_path()) {
      return {};
    }
  }
  if (checkout == state.root) {
    return {};
  }
  const std::string above = std::filesystem::path(state.root).lexically_relative(checkout);
  GitIndex& index = indexes_["../"];
  index.refresh(checkout, checkout);
  if (!index.tracks(above)) {
    return {};
  }
  state.found.tracked_from_above = checksum(above, index.sum());
  state.leave_out(checkout.lexically_relative(state.root) / ".git/",
                  "the workspace is only one folder of that checkout");
  return {.index = &index, .above = above + '/'};
}

void FileRecorder::walk(Walk& state, Folder folder) {
  const std::string absolute = state.root + '/' + folder.path;
  const std::string_view rest = state.only.empty() ? "" : state.only.substr(folder.path.size());
  const Directory opened(absolute, rest.substr(0, rest.find('/')));
  if (opened.problem) {
    state.leave_out(folder.path, *opened.problem);
    return;
  }
  const std::size_t inherited_rules = state.rules.size();
  try {
    for (const auto& [name, ruler] : ignore_files) {
      const std::string rules = opened.has(name) ? read_rules(state, folder.path + name) : "";
      add_ignore_rules(state.rules, folder.path, rules, ruler);
      folder.rules_sum = checksum(rules, folder.rules_sum);
    }
  } catch (const Shortage&) {
    throw;
  } catch (const Error& error) {
    state.rules.resize(inherited_rules);
    state.leave_out(folder.path, error.what());
    return;
  }
  state.found.rules_sums[folder.path] = folder.rules_sum;
  folder.has_same_rules = last_walk_.rules_sums[folder.path] == folder.rules_sum;
  if (opened.has(".git")) {
    GitIndex& index = indexes_[folder.path];
    index.refresh(state.root, absolute);
    state.found.tracked[folder.path] = index.sum();
    folder.index = &index;
    folder.checkout = folder.path;
    folder.above.clear();
    folder.is_ignored = false;
  }
  for (const std::string& name : opened.names) {
    throw_if_stopped(stop_);
    if (name == ".git") {
      continue;
    }
    if (struct stat status{}; opened.look_at(name, status)) {
      look_at(state, folder, name, status);
    } else if (errno != ENOENT) {
      state.leave_out(folder.path + name, "it cannot be read");
    }
  }
  if (state.only.empty() && opened.has(".git")) {
    look_at_repository(state, folder);
  }
  state.rules.resize(inherited_rules);
}

// They are watched even if they ignore their own file.
std::string FileRecorder::read_rules(const Walk& state, const std::string& path) {
  if (watch_) {
    watch_->add(path);
  }
  return read_ignore_file(state.root + '/' + path);
}

// Its history would give away a file that .perdureignore keeps back, so it goes only with them all.
void FileRecorder::look_at_repository(Walk& state, const Folder& folder) {
  const std::string path = folder.path + ".git";
  Refusal refusal;
  if (ignored_by(state.rules, path, true) == Ruler::perdure) {
    refusal = why_ignored(Ruler::perdure);
  } else if (state.withheld.contains(folder.path)) {
    refusal = fmt::format("it tracks {}, which is ignored by .perdureignore",
                          state.withheld[folder.path]);
  } else {
    refusal = repositories_->look_at(folder.path);
    state.found.repositories.emplace_back(folder.path, refusal);
  }
  if (refusal) {
    state.leave_out(path + '/', *refusal);
  }
}

void FileRecorder::look_at(Walk& state, const Folder& folder, const std::string& name,
                           const struct stat& status) {
  const std::string path = folder.path + name;
  const bool is_folder = S_ISDIR(status.st_mode);
  if (was_replaced(state.only, path, is_folder)) {
    return;
  }
  const bool tracked = is_tracked(folder, path);
  if ((is_perdures_own(name) && !tracked) ||
      (is_folder && is_among(state.root + '/' + path, {store_, workspaces_beside(store_)}))) {
    return;
  }
  const auto known = folder.has_same_rules && !is_folder ? manifest_.find(path) : manifest_.end();
  const bool was_wanted = known != manifest_.end() && known->second.tracked == tracked;
  const std::optional<Ruler> ruler =
      was_wanted ? std::nullopt : state.ruler_of(path, is_folder, folder.is_ignored);
  if (ruler == Ruler::perdure || (ruler && !tracked)) {
    state.ignore(path, is_folder, why_ignored(*ruler));
    if (tracked) {
      state.withheld.try_emplace(folder.checkout, path);
    }
    return;
  }
  std::optional<FileEntry> entry = entry_from(state.root, path, status);
  Refusal refusal;
  if (!entry) {
    refusal = "it is not a file, a link or a directory";
  } else if (!was_wanted) {
    refusal = check_name(state.root, *entry, tracked && may_take_credential(folder, path));
  }
  if (refusal) {
    state.leave_out(path, *refusal);
    return;
  }
  if (watch_) {
    watch_->add(path, status);
  }
  const std::size_t before = state.present.size();
  if (is_folder) {
    Folder inner = folder;
    inner.path = path + '/';
    inner.is_ignored = ruler.has_value();
    walk(state, std::move(inner));
  }
  if (state.present.size() == before && (!is_folder || state.only.empty())) {
    entry->tracked = !is_folder && tracked;
    visit(state, std::move(*entry), was_wanted);
  }
}

// Where no repository has come along, the files that were tracked still are.
bool FileRecorder::is_tracked(const Folder& folder, const std::string& path) const {
  if (folder.index != nullptr) {
    return folder.index->tracks(folder.above + path.substr(folder.checkout.size()));
  }
  if (!has_tracked_) {
    return false;
  }
  if (const auto known = manifest_.find(path); known != manifest_.end()) {
    return known->second.tracked;
  }
  // '0' is the character after '/'.
  return std::any_of(manifest_.lower_bound(path + '/'), manifest_.lower_bound(path + '0'),
                     [](const auto& below) { return below.second.tracked; });
}

// A session's own copy has the credentials of the agent's workspace. A sandbox hides them and
// guards the repositories that it finds, but a command could make a new one that claims them.
bool FileRecorder::may_take_credential(const Folder& folder, const std::string& path) const {
  const std::string& source = journal_->session().config.workspace.source;
  return source.empty() || manifest_.contains(path) || has_below(manifest_, path) ||
         !is_gone(source, folder.checkout + ".git");
}

void FileRecorder::visit(Walk& state, FileEntry entry, bool was_wanted) {
  const auto known = manifest_.find(entry.path);
  const FileEntry* before = known == manifest_.end() ? nullptr : &known->second;
  Refusal refusal;
  if (state.others + state.present.size() >= max_workspace_files ||
      state.bytes + entry.size > max_workspace_bytes) {
    refusal = "the workspace is over its limit of 200,000 files and 16 GiB";
  } else if (before != nullptr && entry.stamp != 0 && entry.stamp == before->stamp &&
             entry.tracked == before->tracked) {
    if (was_wanted) {
      state.bytes += entry.size;
      state.present.insert(before);
      return;
    }
    entry.chunks = before->chunks;
  } else if (entry.kind == FileKind::file || entry.kind == FileKind::executable) {
    refusal = read_content(entry, before);
  }
  const bool same = before != nullptr && same_content(*before, entry);
  if (!refusal && !(same && was_wanted)) {
    refusal = holds_secret(secrets_, entry.path + '\n' + entry.target) ? "its name holds a secret"
                                                                       : check_entry(entry);
  }
  if (refusal) {
    state.leave_out(entry.path, *refusal);
    return;
  }
  if (!same || entry.tracked != before->tracked) {
    changed_.insert(entry.path);
  }
  state.bytes += entry.size;
  has_tracked_ = has_tracked_ || entry.tracked;
  FileEntry& kept = before != nullptr ? known->second : manifest_[entry.path];
  kept = std::move(entry);
  state.present.insert(&kept);
}

Refusal FileRecorder::read_content(FileEntry& entry, const FileEntry* before) {
  // Tracking a file changes what is said of it, and not its stamp.
  const std::uint64_t stamp = entry.stamp + (entry.tracked ? 1 : 0);
  if (const auto refused = refused_.find(entry.path);
      refused != refused_.end() && entry.stamp != 0 && refused->second.first == stamp) {
    return refused->second.second;
  }
  std::string reason(entry.tracked ? tracked_with_a_secret : holds_a_secret);
  if (may_hold_unset_secret(journal_->session(), secrets_, entry.path)) {
    return reason;
  }
  const std::string file = journal_->session().config.workspace.path + '/' + entry.path;
  std::string edge;
  const auto is_secret = [&](std::string_view text) {
    if (holds_secret(secrets_, text)) {
      return true;
    }
    if (holds_untracked_key(entry, text)) {
      reason = "it holds a private key";
      return true;
    }
    return false;
  };
  const auto is_clean = [&](std::string_view chunk) {
    throw_if_stopped(stop_);
    const bool clean = !is_secret(chunk) &&
                       (edge.empty() || !is_secret(edge.append(chunk.substr(0, overlap_bytes))));
    edge = chunk.size() == chunk_bytes ? chunk.substr(chunk_bytes - overlap_bytes) : "";
    return clean;
  };
  const auto keep = [&](std::string_view chunk) {
    if (!is_clean(chunk)) {
      return false;
    }
    entry.size += chunk.size();
    const std::size_t place = entry.chunks.size();
    entry.chunks.push_back(digest(chunk));
    if (before == nullptr || place >= before->chunks.size() ||
        before->chunks[place] != entry.chunks.back()) {
      journal_->add_blob(entry.chunks.back(), chunk);
    }
    return true;
  };
  try {
    // No chunk of a large file is stored until all of it is known to be clean.
    const bool is_large = std::exchange(entry.size, 0) > chunk_bytes;
    if ((!is_large || read_chunks(file, is_clean)) && read_chunks(file, keep)) {
      return {};
    }
    refused_[entry.path] = {stamp, reason};
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::bad_input) {
      throw;
    }
    refused_[entry.path] = {stamp, "it cannot be read"};
  }
  return refused_[entry.path].second;
}

}  // namespace perdure
