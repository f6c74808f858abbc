#pragma once

// A repository's commits, trees and files. These run Git, and throw as run_git() does.

#include <string>
#include <vector>

#include "checkpoints/git/git_state.hpp"

namespace perdure {

// Those that the repository has, under their whole ids.
[[nodiscard]] GitObjects present_objects(const GitDirectory& directory, const GitObjects& objects);

// Whether it reads objects from another place, through a link or a list of alternates.
[[nodiscard]] bool borrows_objects(const GitDirectory& directory);

// Throws unless it has these objects, and all that they lead to.
void require_whole(const GitDirectory& directory, const GitObjects& tips);

// Searches all that `tips` lead to and `searched` do not. Returns the paths of the files that hold
// one of the secrets, and for any other object its type and id.
[[nodiscard]] std::vector<std::string> objects_with_secrets(const GitDirectory& directory,
                                                            const Secrets& secrets,
                                                            const GitObjects& tips,
                                                            const GitObjects& searched = {});

// Writes all that `tips` lead to, as one of Git's packs.
void write_pack(const GitDirectory& directory, const GitObjects& tips, int file);

// Reads a pack from the start of `file`. Git checks it, and works out each object's id anew.
void add_pack(const GitDirectory& directory, int file, bool is_partial);

}  // namespace perdure
