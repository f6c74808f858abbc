#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "checkpoints/journal.hpp"
#include "checkpoints/workspace/file_watch.hpp"
#include "checkpoints/workspace/git_index.hpp"
#include "checkpoints/workspace/ignore.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "checkpoints/workspace/repository_recorder.hpp"
#include "support/secrets.hpp"

namespace perdure {

// Why a file is left out that then stops an export.
inline constexpr std::string_view tracked_with_a_secret = "Git tracks it, and it holds a secret";

// Finds what has changed in a named workspace. It reads only the files whose stamps have. It
// blocks, and is for one thread at a time. The journal outlives it, and has committed the files
// that were recorded before it.
class FileRecorder {
 public:
  // It stays out of the directory `store`, and of the workspaces beside that.
  FileRecorder(Journal& journal, std::string store, Secrets secrets);
  FileRecorder(const FileRecorder&) = delete;
  FileRecorder& operator=(const FileRecorder&) = delete;
  ~FileRecorder() = default;

  // Gives new content to the journal, which stores some ahead to keep its memory small. Nothing if
  // the workspace is as it was last recorded. The caller must record what it gets. Throws bad input
  // if the workspace has gone, or another directory without its files has taken its place.
  [[nodiscard]] std::optional<FilesRecorded> changes(const std::stop_token& stop = {});

  // The same, for a caller that has written only these files since the last time. Its cost does
  // not grow with the workspace, so what others have changed is found only now and then.
  [[nodiscard]] std::optional<FilesRecorded> changes_at(const std::set<std::string>& paths,
                                                        const std::stop_token& stop = {});

  // The same, if commands have run too, and all of their processes have ended. A large workspace is
  // watched from then on, if it can be. A change to its folders, its rules or the files that Git
  // tracks still takes a walk.
  [[nodiscard]] std::optional<FilesRecorded> changes_after_commands(std::set<std::string> paths,
                                                                    const std::stop_token& stop);

  // Destroying such a one takes a while.
  [[nodiscard]] bool is_large() const { return manifest_.size() >= fewest_files_watched; }

 private:
  // Each look at single files pays for this many files of the next whole walk.
  static constexpr std::size_t files_a_look = 256;
  static constexpr std::size_t fewest_files_watched = 2000;

  // What a walk has found besides files. The keys are folders, with a final slash.
  struct Findings {
    std::map<std::string, std::uint64_t> rules_sums;  // Of the rules that are in force there.
    std::map<std::string, std::uint64_t> tracked;     // The GitIndex::sum() of each checkout.
    std::uint64_t tracked_from_above = 0;
    std::vector<std::pair<std::string, Refusal>> repositories;
    std::unordered_set<std::string> left_out;
  };
  struct Walk;
  struct Folder;

  [[nodiscard]] std::optional<FilesRecorded> changes_without_walk(
      const std::set<std::string>& paths, bool with_repositories, const std::stop_token& stop);
  [[nodiscard]] bool look_only_at(const std::set<std::string>& paths, FilesRecorded& changes);
  [[nodiscard]] bool look_at_file(const std::string& path, FilesRecorded& changes);
  [[nodiscard]] std::optional<std::set<std::string>> take_watched();

  [[nodiscard]] bool walk_to(const std::string& path, std::uint64_t& bytes);
  [[nodiscard]] bool has_same_checkouts();
  [[nodiscard]] std::string read_rules(const Walk& state, const std::string& path);
  [[nodiscard]] std::vector<FileEntry> take_changed();
  [[nodiscard]] Folder root_folder(Walk& state);
  void walk(Walk& state, Folder folder);
  void look_at(Walk& state, const Folder& folder, const std::string& name,
               const struct stat& status);
  void look_at_repository(Walk& state, const Folder& folder);
  void visit(Walk& state, FileEntry entry, bool was_wanted);
  void note_missing(Walk& state);
  [[nodiscard]] bool is_tracked(const Folder& folder, const std::string& path) const;
  [[nodiscard]] bool may_take_credential(const Folder& folder, const std::string& path) const;
  [[nodiscard]] Refusal read_content(FileEntry& entry, const FileEntry* before);

  Journal* journal_;
  std::string store_;
  Secrets secrets_;
  std::optional<RepositoryRecorder> repositories_;  // Made when the log is first read.
  Manifest manifest_;                               // As last seen.
  std::set<std::string> changed_;      // Since the last changes that were given, if a walk threw.
  bool has_tracked_ = false;           // Whether the manifest has ever had a file that Git tracks.
  std::size_t looks_before_walk_ = 0;  // How often changes_at() may still spare a whole walk.
  std::stop_token stop_;
  std::map<std::string, GitIndex> indexes_;  // By the folder of their checkouts.
  Findings last_walk_;
  std::unique_ptr<FileWatch> watch_;
  bool may_watch_ = true;
  std::map<std::string, std::pair<std::uint64_t, std::string>>
      refused_;  // Stamp and reason, by path.
};

}  // namespace perdure
