#pragma once

// Brings a repository to a state. These run Git, and throw as run_git() does.

#include <string>
#include <vector>

#include "checkpoints/git/git_state.hpp"

namespace perdure {

// Makes the .git of `checkout`, which has its files, from a state and a pack of its objects. It
// appears whole or not at all. Those of the `withheld` files that are tracked and absent are marked
// as not checked out, so that no commit takes them for deleted.
void create_repository(const std::string& checkout, const GitState& state, int pack,
                       const std::vector<std::string>& withheld);

struct GitMerge {
  GitState state;
  std::vector<std::string> conflicts;  // Refs, and the names of texts.
};

// What a repository that is at `here` should become, if it was at `base` when the session left and
// the session now has `arriving`. Only what the session has changed is touched. Where both have
// changed a setting, a remote's branch or the ignore rules, this side wins. It only reads.
[[nodiscard]] GitMerge merge_git_states(const GitDirectory& directory, const GitState& base,
                                        const GitState& here, const GitState& arriving);

// Keeps each ref of `here` that `wanted` lacks, unless a remaining one leads to its commit. The
// repository has the objects of both.
void keep_unmerged_refs(const GitDirectory& directory, const GitState& here, GitState& wanted);

// Changes what differs between the two. The repository has the objects. If this is cut short, each
// ref, setting and text is as in one of the two, or absent.
void write_git_state(const GitDirectory& directory, const GitState& from, const GitState& to);

}  // namespace perdure
