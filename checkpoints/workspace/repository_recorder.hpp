#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "checkpoints/git/git_command.hpp"
#include "checkpoints/journal.hpp"
#include "state/files.hpp"
#include "support/secrets.hpp"

namespace perdure {

// Finds what has changed in the Git repositories of a workspace, apart from their objects. It runs
// Git only for one whose files have new stamps. It blocks, and is for one thread at a time.
class RepositoryRecorder {
 public:
  // `recorded` is what the log has of them. The journal and the secrets outlive it.
  RepositoryRecorder(Journal& journal, const Secrets& secrets, Manifest recorded);

  void begin_walk() { seen_.clear(); }

  // `folder` is relative to the workspace, and is empty or ends in a slash. Gives new content to
  // the journal, or says why the repository has to stay behind.
  [[nodiscard]] Refusal look_at(const std::string& folder);

  // Since the last time, going by this walk. The caller must record what it gets.
  [[nodiscard]] std::vector<FileEntry> changes();

 private:
  struct Reading {
    GitDirectory directory;
    std::uint64_t stamp = 0;
    Manifest parts;
    Refusal refusal;
  };
  [[nodiscard]] Reading read(const std::string& folder);
  [[nodiscard]] bool is_recorded(const FileEntry& part) const;

  Journal* journal_;
  const Secrets* secrets_;
  Manifest recorded_;
  std::map<std::string, Reading> readings_;  // By folder.
  std::vector<std::string> seen_;
};

}  // namespace perdure
