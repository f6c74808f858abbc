#include "checkpoints/git/git_state.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Files that are copied. The worktrees of a repository share these.
constexpr auto shared_files = std::to_array<std::string_view>({"shallow", "info/exclude"});
// These name the objects of a merge, a cherry-pick, a revert or a rebase that is under way.
constexpr auto files_of_ids = std::to_array<std::string_view>(
    {"MERGE_HEAD", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
     "sequencer/head", "sequencer/abort-safety", "rebase-merge/onto", "rebase-merge/orig-head",
     "rebase-merge/amend", "rebase-merge/autostash", "rebase-merge/stopped-sha",
     "rebase-merge/rewritten-list", "rebase-merge/update-refs"});
// These list its steps. A step that runs a command is dropped.
constexpr auto files_of_steps = std::to_array<std::string_view>(
    {"sequencer/todo", "rebase-merge/git-rebase-todo", "rebase-merge/done"});
constexpr auto other_files = std::to_array<std::string_view>(
    {"info/sparse-checkout", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG", "rebase-merge/head-name",
     "rebase-merge/interactive", "rebase-merge/msgnum", "rebase-merge/end", "rebase-merge/message",
     "rebase-merge/author-script", "rebase-merge/drop_redundant_commits",
     "rebase-merge/current-fixups", "rebase-merge/message-squash", "rebase-merge/message-fixup"});

std::vector<std::string> copied_names() {
  std::vector<std::string> names(shared_files.begin(), shared_files.end());
  names.insert(names.end(), files_of_ids.begin(), files_of_ids.end());
  names.insert(names.end(), files_of_steps.begin(), files_of_steps.end());
  names.insert(names.end(), other_files.begin(), other_files.end());
  return names;
}

std::string_view first_word(std::string_view line) { return line.substr(0, line.find(' ')); }

bool is_hex(std::string_view word) {
  return word.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_object_id(std::string_view word) {
  return (word.size() == 40 || word.size() == 64) && is_hex(word);
}

// Not every version of `git symbolic-ref` checks a name before it makes a path of it.
bool is_ref_name(std::string_view name) {
  return name.starts_with("refs/") && name.find("/.") == std::string_view::npos &&
         !name.ends_with(".lock") &&
         std::ranges::none_of(name, [](unsigned char byte) { return byte <= ' '; });
}

std::string without_commands(std::string_view steps) {
  std::string kept;
  for (const std::string_view line : lines(steps)) {
    if (is_among(first_word(line),
                 {"pick", "p",     "revert", "reword", "r", "edit",       "e", "squash",
                  "s",    "fixup", "f",      "break",  "b", "drop",       "d", "label",
                  "l",    "reset", "t",      "merge",  "m", "update-ref", "u", "noop"})) {
      kept.append(line) += '\n';
    }
  }
  return kept.empty() ? "\n" : kept;
}

// As parts_of() has them.
std::string read_refs(const GitDirectory& directory) {
  const std::string branch =
      run_git(directory, {.words = {"symbolic-ref", "--quiet", "HEAD"}, .may_fail = true});
  const std::string head = branch.empty()
                               ? run_git(directory, {.words = {"rev-parse", "--verify", "HEAD"}})
                               : "ref: " + branch;
  const std::string format =
      "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
  return "HEAD " + head + run_git(directory, {.words = {"for-each-ref", format}});
}

// A file that is only meant to be added is in the index, but not in the tree that it would give.
std::string read_index(const GitDirectory& directory, bool uses_sha256) {
  const std::string empty_tree =
      uses_sha256 ? "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
                  : "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
  const std::string listing = run_git(directory, {.words = {"ls-files", "-z", "--stage", "-v"}});
  const std::string added =
      run_git(directory, {.words = {"diff-index", "--cached", "--ita-invisible-in-index",
                                    "--name-only", "-z", empty_tree}});
  const std::vector<std::string_view> items = git_items(added, '\0');
  const std::set<std::string_view> paths(items.begin(), items.end());
  std::string index;
  for (const IndexEntry& entry : index_entries(listing)) {
    index += entry.tag == 'H' && !entry.id.empty() && !paths.contains(entry.path) ? 'N' : entry.tag;
    index.append(" ").append(entry.line) += '\0';
  }
  return index;
}

// An id and a message a line, the newest first. Checking a signature would run a program.
std::string read_reflog(const GitDirectory& directory, const std::vector<std::string>& selection) {
  std::vector<std::string> words = {"log", "--walk-reflogs", "--no-show-signature",
                                    "--format=%H %gs"};
  words.insert(words.end(), selection.begin(), selection.end());
  words.emplace_back("--");
  return run_git(directory, {.words = std::move(words)});
}

// A link could lead to the refs of somebody else, and reading a pipe would never end.
void require_plain_files(const GitDirectory& directory) {
  for (const fs::path& file : git_state_files(directory)) {
    std::error_code absent;
    if (fs::exists(file, absent) &&
        (fs::canonical(file, absent) != file || fs::is_other(file, absent))) {
      throw bad_input("its " + brief(file.filename().native(), 80) + " is not a plain file");
    }
  }
}

}  // namespace

const std::string& text_named(const GitTexts& texts, const std::string& name) {
  static const std::string none;
  const auto found = texts.find(name);
  return found == texts.end() ? none : found->second;
}

GitState read_git_state(const GitDirectory& directory, const Secrets& secrets) {
  constexpr std::size_t max_copied_bytes = std::size_t{16} << 20U;
  require_plain_files(directory);
  GitTexts parts;
  parts["refs"] = read_refs(directory);
  parts["config"] = run_git(directory, {.words = {"config", "--list", "-z", "--no-includes"}});
  if (is_among("extensions.objectformat\nsha256", git_items(parts["config"], '\0'))) {
    parts["sha256"] = "\n";
  }
  parts["index"] = read_index(directory, parts.contains("sha256"));
  if (parts["refs"].find("\nrefs/stash ") != std::string::npos) {
    parts["stash"] = read_reflog(directory, {"refs/stash"});
  }
  if (!parts["refs"].starts_with("HEAD ref: ")) {
    parts["detached"] =
        read_reflog(directory, {"--grep-reflog=^checkout: ", "--max-count=1", "HEAD"});
  }
  for (const std::string& name : copied_names()) {
    const fs::path file = copied_file(directory, name);
    if (std::error_code absent; fs::is_regular_file(file, absent)) {
      const std::string text = read_file(file, max_copied_bytes);
      parts[name] = text.empty() ? "\n" : text;  // Some count only by being there.
    }
  }
  GitState state = state_from(parts);
  std::erase_if(state.settings,
                [&](const auto& setting) { return holds_secret(secrets, setting.second); });
  return state;
}

std::vector<fs::path> git_state_files(const GitDirectory& directory) {
  const fs::path own = directory.own;
  const fs::path common = directory.common;
  std::vector<fs::path> files = {
      own / "HEAD",      own / "index",          own / "config.worktree",
      common / "config", common / "packed-refs", common / "logs/refs/stash",
      own / "logs/HEAD"};
  for (const std::string& name : copied_names()) {
    files.push_back(copied_file(directory, name));
  }
  for (const fs::path& folder :
       std::set{own / "refs", own / "reftable", common / "refs", common / "reftable"}) {
    files.push_back(folder);
    std::error_code gone;
    for (fs::recursive_directory_iterator entry(folder, gone); !gone && entry != end(entry);
         entry.increment(gone)) {
      files.push_back(entry->path());
    }
  }
  return files;
}

fs::path copied_file(const GitDirectory& directory, const std::string& name) {
  if (is_among(name, shared_files)) {
    return fs::path(directory.common) / name;
  }
  const bool is_copied =
      is_among(name, files_of_ids) || is_among(name, files_of_steps) || is_among(name, other_files);
  return is_copied ? fs::path(directory.own) / name : fs::path();
}

GitTexts parts_of(const GitState& state) {
  GitTexts parts = state.texts;
  for (const auto& [name, value] : state.refs) {
    parts["refs"] += name + ' ' + value + '\n';
  }
  if (!state.settings.empty()) {
    parts["config"] = settings_listing(state.settings);
  }
  return parts;
}

GitState state_from(const GitTexts& parts) {
  GitState state;
  state.settings = portable_settings(text_named(parts, "config"));
  for (const std::string_view line : lines(text_named(parts, "refs"))) {
    const std::string_view name = first_word(line);
    const std::string_view value = line.substr(std::min(name.size() + 1, line.size()));
    if ((name == "HEAD" || (is_ref_name(name) && name != "refs/stash")) &&
        (is_object_id(value) || (value.starts_with("ref: ") && is_ref_name(value.substr(5))))) {
      state.refs[std::string(name)] = value;
    }
  }
  for (const auto& [name, text] : parts) {
    if (!text.empty() && (is_among(name, {"index", "stash", "detached", "sha256"}) ||
                          !copied_file({}, name).empty())) {
      state.texts[name] = is_among(name, files_of_steps) ? without_commands(text) : text;
    }
  }
  return state;
}

std::vector<IndexEntry> index_entries(std::string_view index) {
  constexpr std::size_t id_at = std::string_view("H 100644 ").size();
  std::vector<IndexEntry> entries;
  for (const std::string_view item : git_items(index, '\0')) {
    const std::size_t tab = item.find('\t');
    if (tab != std::string_view::npos && tab > id_at &&
        is_object_id(first_word(item.substr(id_at)))) {
      const std::string_view line = item.substr(2);
      entries.push_back({item.front(), line,
                         line.starts_with("160000") ? "" : first_word(item.substr(id_at)),
                         item.substr(tab + 1)});
    }
  }
  return entries;
}

GitObjects needed_objects(const GitState& state) {
  GitObjects objects;
  for (const auto& [name, value] : state.refs) {
    objects.emplace(value, "");
  }
  for (const std::string_view line : lines(text_named(state.texts, "stash"))) {
    objects.emplace(first_word(line), "");
  }
  if (!is_partial_clone(state.settings)) {
    for (const IndexEntry& entry : index_entries(text_named(state.texts, "index"))) {
      objects.emplace(entry.id, entry.path);
    }
  }
  std::erase_if(objects, [](const auto& object) { return !is_object_id(object.first); });
  return objects;
}

GitObjects named_objects(const GitState& state) {
  constexpr std::size_t shortest_id = 7;
  GitObjects objects = needed_objects(state);
  for (const IndexEntry& entry : index_entries(text_named(state.texts, "index"))) {
    objects.emplace(entry.id, entry.path);
  }
  objects.erase("");
  for (const auto& [name, text] : state.texts) {
    if (is_among(name, files_of_ids) || is_among(name, files_of_steps)) {
      const std::string words = replace_all(text, "\n", " ");
      for (const std::string_view word : git_items(words, ' ')) {
        if (word.size() >= shortest_id && is_hex(word)) {
          objects.emplace(word, "");
        }
      }
    }
  }
  return objects;
}

}  // namespace perdure
