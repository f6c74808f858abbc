#pragma once

// The Git repositories of a workspace, as they move and fork. A checkpoint has only their states.
// Their objects can be many, and stay where Git keeps them until they are packed for a journey.
// These block, and any thread but the event loop's may use them.

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/git/git_state.hpp"
#include "checkpoints/reader.hpp"
#include "checkpoints/workspace/file_restorer.hpp"
#include "support/os/files.hpp"

namespace perdure {

inline constexpr std::size_t max_repositories = 200;  // Each pack takes a descriptor.

// Temporary files, by the folder of their checkout: empty, or relative and with a final slash.
using GitPacks = std::map<std::string, Descriptor>;

// The folders that have a repository, in order. `parts` is as in a FileHistory.
[[nodiscard]] std::vector<std::string> checkouts_in(const Manifest& parts);

// For a bundle: the objects of the latest state, and those of earlier turns as far as they are
// there and hold no secret. Throws bad input that names the tracked files which hold a secret, in
// the workspace or in the history. A repository that is no longer there is left with a warning.
[[nodiscard]] GitPacks pack_for_export(const Log& log, const Secrets& secrets,
                                       const std::string& scratch);

// For a fork: the objects of the states in `parts`, from the workspace of `parent`. A repository
// that lacks them is left with a warning.
[[nodiscard]] GitPacks pack_for_fork(Store& store, const Session& parent, const Manifest& parts,
                                     const std::string& scratch);

// Whether the directory `root` has each of these repositories, in that very state.
[[nodiscard]] bool has_repositories(const std::string& root, const Manifest& parts);

// Brings the repositories in a directory to the states in `wanted`, where there is a pack for them.
// One that is there already keeps its hooks, its settings and all that the session has not changed
// since `base`. The packs outlive it.
class RepositoryRestorer {
 public:
  // Only looks. Throws bad input that names what has changed on both sides.
  RepositoryRestorer(Store& store, std::string root, const Manifest& wanted, const Manifest& base,
                     const GitPacks& packs);

  // For when `files` has restored the files, which then undoes this work along with its own.
  void restore(FileRestorer& files, const std::vector<LeftOut>& left_out);

 private:
  struct Job {
    std::string folder;
    int pack = -1;
    GitState wanted;
    std::optional<GitDirectory> existing;
    GitState here;
  };

  std::string root_;
  std::vector<Job> jobs_;
};

}  // namespace perdure
