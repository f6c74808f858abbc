#pragma once

// A workspace's files as entries of a manifest: as they follow from a log, and as they are on disk.
// These block, and any thread may use them. A damaged log is thrown as an Error.

#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <sys/stat.h>

#include "checkpoints/reader.hpp"
#include "state/files.hpp"

namespace perdure {

// The workspace as it was last recorded, up to event `last`.
[[nodiscard]] Manifest manifest_at(const Log& log, Seq last);

// What has become of every path that a log has recorded. A path is in one of the three.
struct FileHistory {
  Manifest files;
  Manifest unrecorded;  // As last recorded. They were not seen to be deleted, so they may exist.
  std::set<std::string> deleted;
  Manifest repositories;  // Apart from those: the parts of the states of its Git repositories.
};

[[nodiscard]] FileHistory file_history_at(const Log& log, Seq last);
void apply_changes(FileHistory& history, const FilesRecorded& changes);

// A checksum of a directory's inode and time of birth; 0 if there is none.
[[nodiscard]] std::uint64_t identity_of(const std::string& directory);

// Whether the session reads the source of its workspace, as no copy of that is recorded yet.
[[nodiscard]] bool is_borrowing(const Session& session);

// Whether there is surely nothing at `path`, which is relative to `root`.
[[nodiscard]] bool is_gone(const std::string& root, const std::string& path);

// As a FileEntry has it.
[[nodiscard]] std::uint64_t stamp_of(const struct stat& status);

// The hashes that a FileEntry would list for this content, and the content of one that is stored.
[[nodiscard]] std::vector<std::string> chunks_of(std::string_view content);
[[nodiscard]] std::string content_of(Store& store, const FileEntry& entry);

// All but the chunks. Nothing for what is not a file, a link or a directory. A link to an absolute
// path inside `root` becomes a relative one.
[[nodiscard]] std::optional<FileEntry> entry_from(const std::string& root, const std::string& path,
                                                  const struct stat& status);

// Passes each chunk of a file to `take`, until that returns false. Returns whether all were taken.
// Throws bad input if the file cannot be read, and a Shortage if descriptors ran out.
bool read_chunks(const std::string& file, const std::function<bool(std::string_view)>& take);

// The whole entry for what is at `path` now, if anything is.
[[nodiscard]] std::optional<FileEntry> entry_on_disk(const std::string& root,
                                                     const std::string& path);

// Ends a long job with an Error once nobody waits for it.
void throw_if_stopped(const std::stop_token& stop);

}  // namespace perdure
