#include "checkpoints/workspace/file_recorder.hpp"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <unordered_set>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "support/error.hpp"
#include "support/hash.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_left_out = 100;
constexpr std::size_t overlap_bytes = 16'384;  // So that a secret across two chunks is seen whole.
constexpr std::string_view holds_a_secret = "it holds a secret";

// Every call pays for a walk. Looking names up in their open directory, and parsing no paths, makes
// it several times faster than std::filesystem.
class Directory {
 public:
  explicit Directory(const std::string& path) : stream_(opendir(path.c_str())) {
    if (!stream_) {
      throw_if_shortage("cannot read " + path);  // Or its files would be recorded as removed.
      problem = std::generic_category().message(errno);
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

  std::vector<std::string> names;
  Refusal problem;

 private:
  struct Closer {
    void operator()(DIR* stream) const { closedir(stream); }
  };
  std::unique_ptr<DIR, Closer> stream_;
};

// A secret that is not set cannot be searched for, so a file that held one is taken to hold it
// still.
bool may_hold_unset_secret(const Session& session, const Secrets& secrets,
                           const std::string& path) {
  const auto is_unset = [&](const std::string& name) {
    return secret_value(secrets, name).empty();
  };
  const auto held_one = [&](const LeftOut& file) {
    return file.path == path && file.reason == holds_a_secret;
  };
  return std::ranges::any_of(session.work.files.left_out, held_one) &&
         std::ranges::any_of(secret_names(session.config.agent), is_unset);
}

}  // namespace

struct FileRecorder::Walk {
  std::string root;
  const Secrets* secrets;
  std::vector<IgnoreRule> rules;
  std::unordered_set<const FileEntry*> present;
  std::uint64_t bytes = 0;
  FilesRecorded changes;

  // One that holds a secret is always listed, which is how it is known while the secret is unset.
  void leave_out(const std::string& path, const std::string& reason) {
    if (changes.left_out.size() < most_left_out || reason == holds_a_secret) {
      changes.left_out.push_back({redact(*secrets, path), redact(*secrets, reason)});
    }
  }
};

FileRecorder::FileRecorder(Journal& journal, std::string store, Secrets secrets)
    : journal_(&journal), store_(std::move(store)), secrets_(std::move(secrets)) {}

std::optional<FilesRecorded> FileRecorder::changes(const std::stop_token& stop) {
  const Session& session = journal_->session();
  stop_ = stop;
  if (!has_manifest_ && session.work.files.recorded_at > 0) {
    manifest_ = manifest_at(open_log(journal_->store(), journal_->id()).value(), session.seq);
  }
  has_manifest_ = true;
  Walk state{.root = session.config.workspace.path, .secrets = &secrets_};
  // A repository's history can be huge, and can hold secrets that no scan would find. A bundle
  // that was written into the workspace would be inside every later one.
  add_ignore_rules(state.rules, "", ".git\n.perdure-*\n*.perdure", Ruler::perdure);
  state.present.reserve(manifest_.size());
  walk(state, "", 1);

  for (auto known = manifest_.begin(); manifest_.size() > state.present.size();) {
    if (state.present.contains(&known->second)) {
      ++known;
    } else {
      state.changes.removed.push_back(known->first);
      known = manifest_.erase(known);
    }
  }
  FilesRecorded& changes = state.changes;
  if (changes.changed.empty() && changes.removed.empty() &&
      changes.left_out == session.work.files.left_out) {
    return std::nullopt;
  }
  changes.count = manifest_.size();
  changes.bytes = state.bytes;
  return std::move(changes);
}

// `directory` is relative, with a final slash, or empty for the root.
void FileRecorder::walk(Walk& state, const std::string& directory, std::uint64_t rules_sum) {
  const std::string absolute = state.root + '/' + directory;
  const Directory opened(absolute);
  if (opened.problem) {
    state.leave_out(directory, *opened.problem);
    return;
  }
  const std::size_t inherited_rules = state.rules.size();
  try {
    for (const auto& [name, ruler] : ignore_files) {
      const bool exists = std::ranges::binary_search(opened.names, std::string(name));
      const std::string rules = exists ? read_ignore_file(absolute + name) : "";
      add_ignore_rules(state.rules, directory, rules, ruler);
      rules_sum = checksum(rules, rules_sum);
    }
  } catch (const Shortage&) {
    throw;
  } catch (const Error& error) {
    state.rules.resize(inherited_rules);
    state.leave_out(directory, error.what());
    return;
  }
  // Under the same rules, a path that was wanted still is.
  const bool same_rules = std::exchange(rules_sums_[directory], rules_sum) == rules_sum;

  for (const std::string& name : opened.names) {
    throw_if_stopped(stop_);
    const std::string path = directory + name;
    struct stat status{};
    if (!opened.look_at(name, status) || (S_ISDIR(status.st_mode) && absolute + name == store_)) {
      continue;
    }
    const bool was_wanted = same_rules && !S_ISDIR(status.st_mode) && manifest_.contains(path);
    if (!was_wanted && is_ignored(state.rules, path, S_ISDIR(status.st_mode))) {
      continue;
    }
    std::optional<FileEntry> entry = entry_from(state.root, path, status);
    if (!entry || (!was_wanted && is_credential_path(path))) {
      state.leave_out(
          path, entry ? "it may hold credentials" : "it is not a file, a link or a directory");
      continue;
    }
    const std::size_t before = state.present.size();
    if (entry->kind == FileKind::directory) {
      walk(state, path + '/', rules_sum);
    }
    if (state.present.size() == before) {
      visit(state, std::move(*entry), was_wanted);
    }
  }
  state.rules.resize(inherited_rules);
}

void FileRecorder::visit(Walk& state, FileEntry entry, bool was_wanted) {
  const auto known = manifest_.find(entry.path);
  const FileEntry* before = known == manifest_.end() ? nullptr : &known->second;
  Refusal refusal;
  if (state.present.size() == max_workspace_files ||
      state.bytes + entry.size > max_workspace_bytes) {
    refusal = "the workspace is over its limit of 200,000 files and 16 GiB";
  } else if (before != nullptr && entry.stamp != 0 && entry.stamp == before->stamp) {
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
  if (!same) {
    state.changes.changed.push_back(entry);
  }
  state.bytes += entry.size;
  FileEntry& kept = before != nullptr ? known->second : manifest_[entry.path];
  kept = std::move(entry);
  state.present.insert(&kept);
}

Refusal FileRecorder::read_content(FileEntry& entry, const FileEntry* before) {
  if (const auto refused = refused_.find(entry.path);
      refused != refused_.end() && entry.stamp != 0 && refused->second.first == entry.stamp) {
    return refused->second.second;
  }
  if (may_hold_unset_secret(journal_->session(), secrets_, entry.path)) {
    return std::string(holds_a_secret);
  }
  const std::string file = journal_->session().config.workspace.path + '/' + entry.path;
  std::string edge;
  const auto is_clean = [&](std::string_view chunk) {
    throw_if_stopped(stop_);
    const auto is_secret = [&](std::string_view text) {
      return holds_secret(secrets_, text) || holds_private_key(text);
    };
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
    refused_[entry.path] = {entry.stamp, std::string(holds_a_secret)};
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::bad_input) {
      throw;
    }
    refused_[entry.path] = {entry.stamp, "it cannot be read"};
  }
  return refused_[entry.path].second;
}

}  // namespace perdure
