#pragma once

// Keeps the notes of a file or a folder the same as what is on disk. All of it blocks on the disk
// and the store. An indexer is for one thread at a time, and the store outlives it.

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "checkpoints/workspace/ignore.hpp"
#include "runtime/memory/notes.hpp"
#include "state/work.hpp"

namespace perdure {

inline constexpr std::size_t max_document_bytes = std::size_t{2} << 20U;
inline constexpr std::size_t max_documents = 50'000;

struct DocumentCounts {
  NoteCounts notes;
  std::size_t files = 0;
  std::size_t unchanged = 0;
  std::vector<LeftOut> left_out;
};

[[nodiscard]] bool is_json_lines(const std::string& path);

// The scope that holds an entry of an agent file's `knowledge`.
[[nodiscard]] std::string knowledge_scope(const std::string& path);

// No file is split between transactions, so a run that is killed leaves every file whole, old or
// new.
class DocumentIndexer {
 public:
  // Files are committed together once they have `bytes_a_commit` of text. Each commit rewrites
  // part of the index, so larger ones write less in all, but take more memory and time.
  // Throws bad input if there is nothing at `path`.
  DocumentIndexer(NoteStore& store, const std::string& path, Intake intake,
                  std::size_t bytes_a_commit);

  // Reads one folder or one file. False once all is done. What is wrong with a file in a folder
  // leaves it out; for a file that was named, it is bad input.
  bool step();

  [[nodiscard]] std::size_t found() const { return files_.size(); }
  [[nodiscard]] std::size_t read() const { return next_; }
  [[nodiscard]] const DocumentCounts& counts() const { return counts_; }

 private:
  struct Folder {
    std::string path;  // Relative to the root, with a final slash; or empty.
    std::size_t inherited_rules = 0;
  };

  void list(const Folder& folder);
  void index(const std::string& file);
  void stage(NoteChange change);
  [[nodiscard]] std::string name_of(const std::string& file) const;

  NoteStore* store_;
  Intake intake_;
  std::string root_;
  std::map<std::string, std::string> stale_;  // The stamps of those under the root not yet seen.
  // Taken depth first, so `rules_` starts with those of the folders above.
  std::vector<Folder> folders_;
  std::vector<IgnoreRule> rules_;
  std::vector<std::string> files_;  // Absolute.
  std::size_t next_ = 0;
  std::size_t bytes_a_commit_;
  std::vector<NoteChange> staged_;
  std::size_t staged_bytes_ = 0;
  DocumentCounts counts_;
};

// The origin of the notes of a JSON Lines file that was added by name. It differs from that of the
// same file in a folder, as adding the folder removes the notes of files that are too large for it.
[[nodiscard]] std::string lines_origin(const std::string& path);

// The ids of the notes that the scope has from that file, and that are not among `present`.
[[nodiscard]] std::vector<std::string> lost_lines(NoteStore& store, const std::string& scope,
                                                  const std::string& path,
                                                  const std::vector<GivenNote>& present);

// Removes the notes of the files at or below `path`, which need not exist. Returns how many.
std::size_t forget_documents(NoteStore& store, const std::string& scope, const std::string& path);

}  // namespace perdure
