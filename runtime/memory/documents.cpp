#include "runtime/memory/documents.hpp"

#include <algorithm>
#include <filesystem>
#include <unordered_set>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/workspace/manifest.hpp"
#include "runtime/context/words/search.hpp"
#include "runtime/memory/chunking.hpp"
#include "runtime/memory/ranking.hpp"
#include "support/hash.hpp"
#include "support/key_files.hpp"
#include "support/os/files.hpp"
#include "support/saved_text.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// What the change of a file counts as, at the least. One that removes notes has no text to go by.
constexpr std::size_t least_change_bytes = 1024;
constexpr std::size_t files_forgotten_a_commit = 256;
constexpr std::size_t notes_a_page = 1000;

std::string origin_of(const std::string& path) { return "file:" + to_utf8(path); }

std::string resolved(const std::string& path) {
  std::error_code problem;
  fs::path whole = fs::absolute(path, problem);
  if (!problem) {
    whole = fs::weakly_canonical(whole, problem);
  }
  if (problem) {
    throw bad_input(fmt::format("cannot read '{}': {}", brief(path, 200), problem.message()));
  }
  return whole.has_filename() ? whole : whole.parent_path();
}

std::map<std::string, std::string> stamps_under(NoteStore& store, const std::string& scope,
                                                const std::vector<std::string>& roots) {
  std::map<std::string, std::string> stamps = store.stamps(scope);
  std::erase_if(stamps, [&](const auto& stamp) {
    return std::ranges::none_of(roots, [&](const std::string& root) {
      return stamp.first == root || stamp.first.starts_with(root + '/');
    });
  });
  return stamps;
}

std::string read_document(const std::string& file, const Secrets& secrets) {
  const std::string text = saved_text(read_file(file, max_document_bytes), "");
  if (holds_private_key(text) || is_key_file(file, text)) {
    throw bad_input("it holds a private key");
  }
  return redact(secrets, text);
}

void add_chunks(NoteChange& change, const std::string& name, std::string_view text,
                const std::vector<std::string>& tags) {
  const std::string id = digest(change.origin).substr(0, 12);
  const Markup markup = markup_of(name);
  std::string section;
  for (Chunk& chunk : chunks_of(text, markup)) {
    // Neighbours tell what a passage is about, but they favour the middle of a text. Headings and
    // the names of columns tell it better.
    const bool stands_alone = !chunk.headings.empty() || markup == Markup::table;
    change.added.push_back(
        new_note({.id = fmt::format("{}-{}", id, change.added.size() + 1),
                  .text = std::move(chunk.text),
                  .source = fmt::format("{}:{}-{}", name, chunk.first_line, chunk.last_line),
                  .tags = tags,
                  .time = wall_clock(),
                  .origin = change.origin},
                 stands_alone ? "" : change.origin));
    const Terms headings = terms_of(chunk.headings);
    for (const auto& [term, count] : headings.counts) {
      // The start of a section says most about its subject.
      change.added.back().terms.counts[heading_term(term)] = chunk.headings == section ? 1 : 2;
    }
    section = std::move(chunk.headings);
  }
}

}  // namespace

bool is_json_lines(const std::string& path) {
  const std::string name = fold_case(path);
  return name.ends_with(".jsonl") || name.ends_with(".ndjson");
}

std::string knowledge_scope(const std::string& path) {
  return "knowledge:" + digest(path).substr(0, 24);
}

DocumentIndexer::DocumentIndexer(NoteStore& store, const std::string& path, Intake intake,
                                 std::size_t bytes_a_commit)
    : store_(&store),
      intake_(std::move(intake)),
      root_(resolved(path)),
      bytes_a_commit_(bytes_a_commit) {
  std::error_code problem;
  const fs::file_status status = fs::status(root_, problem);
  if (fs::is_directory(status)) {
    add_ignore_rules(rules_, "", ".*", Ruler::perdure);
    folders_.push_back({"", rules_.size()});
  } else if (fs::is_regular_file(status)) {
    files_ = {root_};
  } else {
    throw bad_input(fmt::format("cannot read {}: {}", path,
                                problem ? problem.message() : "it is not a file or a folder"));
  }
  stale_ = stamps_under(store, intake_.scope, {origin_of(root_)});
}

bool DocumentIndexer::step() {
  if (!folders_.empty()) {
    const Folder folder = std::move(folders_.back());
    folders_.pop_back();
    list(folder);
  } else if (next_ < files_.size()) {
    const std::string& file = files_[next_++];
    try {
      index(file);
      stale_.erase(origin_of(file));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::bad_input) {
        throw;
      }
      if (file == root_) {
        throw bad_input(fmt::format("{}: {}", name_of(file), error.what()));
      }
      counts_.left_out.push_back({name_of(file), error.what()});
    }
  } else if (!stale_.empty()) {
    stage({intake_.scope, stale_.extract(stale_.begin()).key(), true});
  }
  const bool has_more = !folders_.empty() || next_ < files_.size() || !stale_.empty();
  if (!has_more || staged_bytes_ >= bytes_a_commit_) {
    staged_bytes_ = 0;
    counts_.notes += store_->change_all(std::exchange(staged_, {}));
  }
  return has_more;
}

void DocumentIndexer::stage(NoteChange change) {
  std::size_t bytes = 0;
  for (const NewNote& added : change.added) {
    bytes += added.note.text.size();
  }
  staged_bytes_ += std::max(bytes, least_change_bytes);
  staged_.push_back(std::move(change));
}

// Links are not followed, as they could lead to anything.
void DocumentIndexer::list(const Folder& folder) {
  const std::string absolute = root_ + '/' + folder.path;
  rules_.resize(folder.inherited_rules);
  try {
    for (const auto& [name, ruler] : ignore_files) {
      add_ignore_rules(rules_, folder.path, read_ignore_file(absolute + name), ruler);
    }
  } catch (const Error& error) {
    counts_.left_out.push_back({name_of(absolute), error.what()});
    return;
  }
  std::error_code problem;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(absolute, problem), {});
  if (problem) {
    counts_.left_out.push_back({name_of(absolute), problem.message()});
  }
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const std::string path = folder.path + entry.path().filename().string();
    const fs::file_status status = entry.symlink_status(problem);
    if (ignored_by(rules_, path, fs::is_directory(status)).has_value()) {
      continue;
    }
    if (fs::is_directory(status)) {
      folders_.push_back({path + '/', rules_.size()});
    } else if (fs::is_regular_file(status)) {
      files_.push_back(entry.path());
    } else {
      counts_.left_out.push_back({name_of(entry.path()), "it is a link or a special file"});
    }
  }
  if (files_.size() > max_documents) {
    throw bad_input(
        fmt::format("{} holds over {} files; name less, or ignore some in .perdureignore", root_,
                    max_documents));
  }
}

// A stamp is a checksum of the content, and one of the inode and times that saves reading it.
void DocumentIndexer::index(const std::string& file) {
  struct stat status{};
  if (is_credential_path(file) || stat(file.c_str(), &status) != 0) {
    throw bad_input(is_credential_path(file) ? "it may hold credentials" : "it cannot be read");
  }
  // The seed rises when notes are cut or indexed otherwise, so that such files are read again.
  const Markup markup = markup_of(file);
  const std::uint64_t tags = checksum(
      join(intake_.tags, "\n"), markup == Markup::markdown || markup == Markup::table ? 1 : 0);
  const std::uint64_t times = entry_from("/", file, status).value_or(FileEntry()).stamp;
  const std::string outside = times == 0 ? "" : fmt::format("/{:016x}", times ^ tags);
  NoteChange change{intake_.scope, origin_of(file)};
  const std::string before = stale_.contains(change.origin) ? stale_[change.origin] : "";
  change.stamp = before;
  if (outside.empty() || !before.ends_with(outside)) {
    const std::string text = read_document(file, intake_.secrets);
    const std::string inside = fmt::format("{:016x}", checksum(text, tags));
    change.stamp = inside + outside;
    change.clears = !before.starts_with(inside);
    if (change.clears && is_json_lines(file)) {
      std::vector<GivenNote> notes = notes_in_lines(text, intake_);
      add_to_change(change, notes);
    } else if (change.clears) {
      add_chunks(change, name_of(file), text, intake_.tags);
    }
  }
  ++counts_.files;
  counts_.unchanged += change.clears ? 0 : 1;
  if (change.stamp != before) {
    stage(std::move(change));
  }
}

// From the name of what was given, so that a source tells nothing of the folders above that.
std::string DocumentIndexer::name_of(const std::string& file) const {
  return redact(intake_.secrets, to_utf8(file.substr(root_.rfind('/') + 1)));
}

std::string lines_origin(const std::string& path) { return "lines:" + to_utf8(resolved(path)); }

std::vector<std::string> lost_lines(NoteStore& store, const std::string& scope,
                                    const std::string& path,
                                    const std::vector<GivenNote>& present) {
  const auto origins = stamps_under(store, scope, {origin_of(resolved(path)), lines_origin(path)});
  if (origins.empty()) {
    return {};
  }
  std::unordered_set<std::string_view> ids;
  for (const GivenNote& given : present) {
    ids.insert(given.note.id);
  }
  std::vector<std::string> lost;
  for (std::vector<Note> page = store.notes(scope, 0, notes_a_page); !page.empty();
       page = store.notes(scope, page.back().number, notes_a_page)) {
    for (const Note& note : page) {
      if (origins.contains(note.origin) && !ids.contains(note.id)) {
        lost.push_back(note.id);
      }
    }
  }
  return lost;
}

std::size_t forget_documents(NoteStore& store, const std::string& scope, const std::string& path) {
  std::size_t removed = 0;
  std::vector<NoteChange> changes;
  for (const auto& stamp :
       stamps_under(store, scope, {origin_of(resolved(path)), lines_origin(path)})) {
    changes.push_back({scope, stamp.first, true});
    if (changes.size() == files_forgotten_a_commit) {
      removed += store.change_all(std::exchange(changes, {})).removed;
    }
  }
  return removed + store.change_all(changes).removed;
}

}  // namespace perdure
