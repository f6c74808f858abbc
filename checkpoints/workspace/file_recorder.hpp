#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "checkpoints/journal.hpp"
#include "checkpoints/workspace/ignore.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "support/secrets.hpp"

namespace perdure {

// Finds what has changed in a named workspace. It reads only the files whose stamps have. It
// blocks, and is for one thread at a time. The journal outlives it.
class FileRecorder {
 public:
  // `store` is a directory to stay out of.
  FileRecorder(Journal& journal, std::string store, Secrets secrets);

  // Gives new content to the journal, which may commit to keep its memory small. Nothing if the
  // workspace is as it was last recorded. The caller must record what it gets. After an
  // exception, drop the recorder.
  [[nodiscard]] std::optional<FilesRecorded> changes(const std::stop_token& stop = {});

 private:
  struct Walk;
  void walk(Walk& state, const std::string& directory, std::uint64_t rules_sum);
  void visit(Walk& state, FileEntry entry, bool was_wanted);
  [[nodiscard]] Refusal read_content(FileEntry& entry, const FileEntry* before);

  Journal* journal_;
  std::string store_;
  Secrets secrets_;
  bool has_manifest_ = false;
  Manifest manifest_;  // As last recorded.
  std::stop_token stop_;
  std::map<std::string, std::uint64_t>
      rules_sums_;  // Of the rules last in force in each directory.
  std::map<std::string, std::pair<std::uint64_t, std::string>>
      refused_;  // Stamp and reason, by path.
};

}  // namespace perdure
