#include "checkpoints/git/git_update.hpp"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/git/git_objects.hpp"
#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view symbolic = "ref: ";
constexpr const char* reflog_message = "perdure: arrived with a session";

// For a command that writes refs or the index. Since Git 2.54 the configuration can define hooks
// too, which core.hooksPath does not reach, and only a hook's own name turns it off in every
// version.
void run_without_hooks(const GitDirectory& directory, GitCommand command) {
  const std::string keys = run_git(
      directory, {.words = {"config", "-z", "--name-only", "--get-regexp", R"(^hook\..*\.event$)"},
                  .may_fail = true});
  std::size_t count = 0;
  for (const std::string_view key : git_items(keys, '\0')) {
    // An empty value clears the hook's list of events.
    command.environment.push_back(fmt::format("GIT_CONFIG_KEY_{}={}", count, key));
    command.environment.push_back(fmt::format("GIT_CONFIG_VALUE_{}=", count++));
  }
  command.environment.push_back(fmt::format("GIT_CONFIG_COUNT={}", count));
  run_git(directory, std::move(command));
}

// The names under which the two differ.
std::set<std::string> changed_names(const GitTexts& one, const GitTexts& other) {
  std::set<std::string> names;
  for (const GitTexts* side : {&one, &other}) {
    for (const auto& [name, text] : *side) {
      if (text_named(one, name) != text_named(other, name)) {
        names.insert(name);
      }
    }
  }
  return names;
}

// Takes the arriving changes into `here`, and returns the names that both sides have changed.
std::vector<std::string> merge_texts(const GitTexts& base, GitTexts& here,
                                     const GitTexts& arriving) {
  std::vector<std::string> conflicts;
  for (const std::string& name : changed_names(base, arriving)) {
    if (text_named(here, name) == text_named(base, name)) {
      here.erase(name);
      if (arriving.contains(name)) {
        here[name] = arriving.at(name);
      }
    } else if (text_named(here, name) != text_named(arriving, name)) {
      conflicts.push_back(name);
    }
  }
  return conflicts;
}

// Moving such a branch would leave that worktree's files behind.
std::vector<std::string> branches_of_other_worktrees(const GitDirectory& directory) {
  const std::string listing = run_git(
      directory,
      {.words = {"for-each-ref", "--format=%(HEAD)%(if)%(worktreepath)%(then)%(refname)%(end)",
                 "refs/heads"}});
  std::vector<std::string> branches;
  for (const std::string_view line : lines(listing)) {
    if (line.starts_with(" refs/")) {
      branches.emplace_back(line.substr(1));
    }
  }
  return branches;
}

void write_settings(const GitDirectory& directory, const GitSettings& from, const GitSettings& to) {
  for (const std::string& key : changed_names(from, to)) {
    std::string action = "--replace-all";
    for (const std::string_view value : git_items(text_named(to, key), '\n')) {
      run_git(directory,
              {.words = {"config", std::exchange(action, "--add"), "--", key, std::string(value)}});
    }
    if (!to.contains(key)) {
      // Unsetting fails for a key that is only in a worktree's own file.
      run_git(directory, {.words = {"config", "--replace-all", "--", key, ""}});
      run_git(directory, {.words = {"config", "--unset-all", "--", key}});
    }
  }
}

void write_copied_file(const fs::path& file, const std::string& text) {
  if (std::error_code in_use; text.empty()) {
    fs::remove(file);
    fs::remove(file.parent_path(), in_use);  // Git takes an empty folder for a rebase under way.
  } else {
    fs::create_directories(file.parent_path());
    replace_file(file, 0644, [&](int draft) { write_all(draft, file, text); });
  }
}

// Each update names the value that it replaces, so Git refuses it if somebody got there first.
void write_refs(const GitDirectory& directory, const GitTexts& from, const GitTexts& to) {
  std::string deletions;  // They come first, since a/b cannot be made while there is an a.
  std::string updates;
  std::string head;  // Git takes no transaction that has both it and its branch.
  std::vector<std::string> links;
  for (const std::string& name : changed_names(from, to)) {
    const std::string& before = text_named(from, name);
    const std::string& value = text_named(to, name);
    const std::string ending =
        (before.empty() || before.starts_with(symbolic) ? "" : ' ' + before) + '\n';
    if (value.starts_with(symbolic)) {
      links.push_back(name);
    } else if (!value.empty()) {
      (name == "HEAD" ? head : updates) += "update " + name + ' ' + value + ending;
    } else if (name != "HEAD") {
      deletions += "delete " + name + ending;
    }
  }
  for (const std::string& commands : {deletions, updates, head}) {
    if (!commands.empty()) {
      run_without_hooks(directory,
                        {.words = {"update-ref", "-m", reflog_message, "--no-deref", "--stdin"},
                         .input = commands,
                         .timeout = long_git_timeout});
    }
  }
  for (const std::string& name : links) {
    run_without_hooks(directory,
                      {.words = {"symbolic-ref", name, to.at(name).substr(symbolic.size())}});
  }
}

void add_to_reflog(const GitDirectory& directory, const std::string& ref, std::string_view entry) {
  const std::string_view id = entry.substr(0, entry.find(' '));
  const std::string message(trim(entry.substr(id.size())));
  run_without_hooks(directory, {.words = {"update-ref", "--no-deref", "--create-reflog", "-m",
                                          message.empty() ? reflog_message : message, "--", ref,
                                          std::string(id)}});
}

// `git status` reads in the reflog where HEAD was detached, a commit that may have been left
// behind.
void note_detachment(const GitDirectory& directory, std::string_view entry) {
  const std::string id(entry.substr(0, entry.find(' ')));
  if (!id.empty() && present_objects(directory, {{id, ""}}).contains(id)) {
    add_to_reflog(directory, "HEAD", entry);
  }
}

// The stash is the log of one ref.
void write_stash(const GitDirectory& directory, const std::string& stash) {
  run_without_hooks(directory, {.words = {"update-ref", "--no-deref", "-d", "refs/stash"}});
  const std::vector<std::string_view> entries = lines(stash);
  for (const std::string_view entry : entries | std::views::reverse) {
    add_to_reflog(directory, "refs/stash", entry);
  }
}

// Git builds it from the list, and so refuses a path that leaves the checkout or enters .git.
void write_index(const GitDirectory& directory, const std::string& index) {
  const std::string file = directory.own + "/index";
  const std::string draft = file + ".perdure";
  std::string entries;
  std::string skipped;
  std::string assumed;
  std::string intended;
  for (const IndexEntry& entry : index_entries(index)) {
    const std::string path = std::string(entry.path) + '\0';
    if (std::error_code absent;
        entry.tag == 'N' &&
        fs::exists(fs::symlink_status(fs::path(directory.checkout) / entry.path, absent))) {
      intended += path;
      continue;
    }
    entries.append(entry.line) += '\0';
    skipped += to_upper(entry.tag) == 'S' ? path : "";
    assumed += entry.tag == 'h' || entry.tag == 's' ? path : "";
  }
  const auto run = [&](std::vector<std::string> words, const std::string& input) {
    run_without_hooks(directory, {.words = std::move(words),
                                  .input = input,
                                  .environment = {"GIT_INDEX_FILE=" + draft},
                                  .timeout = long_git_timeout});
  };
  fs::remove(draft + ".lock");
  fs::remove(draft);
  run({"update-index", "--force-write-index", "-z", "--index-info"}, entries);
  if (!intended.empty()) {
    run({"add", "--intent-to-add", "--force", "--pathspec-file-nul", "--pathspec-from-file=-"},
        intended);
  }
  if (!skipped.empty()) {
    run({"update-index", "--skip-worktree", "-z", "--stdin"}, skipped);
  }
  if (!assumed.empty()) {
    run({"update-index", "--assume-unchanged", "-z", "--stdin"}, assumed);
  }
  fs::rename(draft, file);
}

std::string with_files_skipped(const std::string& checkout, const std::string& index,
                               const std::vector<std::string>& withheld) {
  std::string marked;
  for (const IndexEntry& entry : index_entries(index)) {
    const bool is_withheld = std::ranges::any_of(withheld, [&](const std::string& path) {
      return entry.path == path || entry.path.starts_with(path.ends_with('/') ? path : path + '/');
    });
    std::error_code absent;
    const bool skips = is_withheld && entry.tag == 'H' &&
                       !fs::exists(fs::symlink_status(fs::path(checkout) / entry.path, absent));
    marked += skips ? 'S' : entry.tag;
    marked.append(" ").append(entry.line) += '\0';
  }
  return marked;
}

}  // namespace

void create_repository(const std::string& checkout, const GitState& state, int pack,
                       const std::vector<std::string>& withheld) {
  const fs::path draft = fs::path(checkout) / ".perdure-repository";
  GitState marked = state;
  if (const auto index = marked.texts.find("index"); index != marked.texts.end()) {
    index->second = with_files_skipped(checkout, index->second, withheld);
  }
  std::error_code ignored;
  try {
    fs::remove_all(draft);
    fs::create_directory(draft);
    GitDirectory directory = init_git_directory(draft, state.texts.contains("sha256"));
    directory.checkout = checkout;
    add_pack(directory, pack, is_partial_clone(state.settings));
    note_detachment(directory, text_named(state.texts, "detached"));
    write_git_state(directory, {}, marked);
    // This reads the files, which would run the filters of any other repository's configuration.
    run_git(directory, {.words = {"update-index", "-q", "--unmerged", "--refresh"},
                        .timeout = long_git_timeout,
                        .may_fail = true});
    fs::rename(directory.own, fs::path(checkout) / ".git");
  } catch (...) {
    fs::remove_all(draft, ignored);
    throw;
  }
  fs::remove(draft, ignored);
}

GitMerge merge_git_states(const GitDirectory& directory, const GitState& base, const GitState& here,
                          const GitState& arriving) {
  GitMerge merge{here, {}};
  GitState& state = merge.state;
  static_cast<void>(merge_texts(base.settings, state.settings, arriving.settings));
  merge.conflicts = merge_texts(base.refs, state.refs, arriving.refs);
  std::ranges::copy(merge_texts(base.texts, state.texts, arriving.texts),
                    std::back_inserter(merge.conflicts));
  std::erase_if(merge.conflicts, [](const std::string& name) {
    return name.starts_with("refs/remotes/") || is_among(name, {"info/exclude", "detached"});
  });
  if (!here.texts.contains("shallow")) {
    state.texts.erase("shallow");  // A whole history stays whole.
  }
  for (const std::string& branch : branches_of_other_worktrees(directory)) {
    if (text_named(here.refs, branch) != text_named(state.refs, branch)) {
      merge.conflicts.push_back(branch);
    }
  }
  if (std::error_code absent; state != here && fs::exists(directory.own + "/index.lock", absent)) {
    merge.conflicts.emplace_back("index.lock");
  }
  return merge;
}

void keep_unmerged_refs(const GitDirectory& directory, const GitState& here, GitState& wanted) {
  std::string remaining;
  for (const auto& [name, value] : wanted.refs) {
    remaining += value.starts_with(symbolic) ? "" : '^' + value + '\n';
  }
  for (const auto& [name, value] : here.refs) {
    if (!wanted.refs.contains(name) && !value.starts_with(symbolic) &&
        !run_git(directory, {.words = {"rev-list", "--max-count=1", "--stdin"},
                             .input = value + '\n' + remaining})
             .empty()) {
      wanted.refs[name] = value;
    }
  }
}

void write_git_state(const GitDirectory& directory, const GitState& from, const GitState& to) {
  const std::set<std::string> texts = changed_names(from.texts, to.texts);
  // These two say which objects may be absent, so they come before the check.
  write_settings(directory, from.settings, to.settings);
  for (const std::string& name : texts) {
    if (const fs::path file = copied_file(directory, name); !file.empty()) {
      write_copied_file(file, text_named(to.texts, name));
    }
  }
  require_whole(directory, needed_objects(to));
  write_refs(directory, from.refs, to.refs);
  if (texts.contains("stash")) {
    write_stash(directory, text_named(to.texts, "stash"));
  }
  if (texts.contains("index")) {
    write_index(directory, text_named(to.texts, "index"));
  }
}

}  // namespace perdure
