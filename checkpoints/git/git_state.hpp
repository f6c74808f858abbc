#pragma once

// All that travels of a repository but its objects. Nothing in it can make Git run a program.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/git/git_command.hpp"
#include "checkpoints/git/git_settings.hpp"
#include "support/secrets.hpp"

namespace perdure {

// Texts by their names. None is empty.
using GitTexts = std::map<std::string, std::string>;

struct GitState {
  GitTexts refs;  // HEAD and all below refs/ but the stash: an object's id, or "ref: " and a ref.
  GitSettings settings;
  // `index` is as `git ls-files -z --stage -v` prints it, with the tag N for an intent to add.
  // `stash` has an id and a message a line, the newest first. `detached` has such a line for the
  // checkout that detached HEAD. `sha256` is there if that is the hash. The others are copies of
  // files, such as those of a merge that is under way.
  GitTexts texts;
  bool operator==(const GitState&) const = default;
};

// Empty if there is none.
[[nodiscard]] const std::string& text_named(const GitTexts& texts, const std::string& name);

// Runs Git, and throws as that does. A setting that holds one of the secrets is left out.
[[nodiscard]] GitState read_git_state(const GitDirectory& directory, const Secrets& secrets);

// The files that read_git_state() depends on, of which some may not exist.
[[nodiscard]] std::vector<std::filesystem::path> git_state_files(const GitDirectory& directory);

// Where one of the texts is kept; empty for one that is no copy of a file.
[[nodiscard]] std::filesystem::path copied_file(const GitDirectory& directory,
                                                const std::string& name);

// A state is stored in parts, as most changes touch only one.
[[nodiscard]] GitTexts parts_of(const GitState& state);

// The parts may come from a stranger, so all that could not have been read here is dropped.
[[nodiscard]] GitState state_from(const GitTexts& parts);

struct IndexEntry {
  char tag = 0;
  std::string_view line;  // As `git update-index --index-info` takes it.
  std::string_view id;    // Empty for a submodule, whose commit is in another repository.
  std::string_view path;
};

// They point into `index`.
[[nodiscard]] std::vector<IndexEntry> index_entries(std::string_view index);

// Ids of objects, each with a file's path if that is known.
using GitObjects = std::map<std::string, std::string>;

// Those that a repository in this state must have.
[[nodiscard]] GitObjects needed_objects(const GitState& state);

// Those too, and the others that it names, which may be absent or abbreviated.
[[nodiscard]] GitObjects named_objects(const GitState& state);

}  // namespace perdure
