#pragma once

// A workspace's files as a session records them.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace perdure {

// Only an empty directory is listed; the others follow from the paths below them.
enum class FileKind { file, executable, link, directory };

struct FileEntry {
  std::string path;  // Relative to the workspace.
  FileKind kind = FileKind::file;
  std::uint64_t size = 0;
  std::vector<std::string> chunks;  // The SHA-256 of each piece of its content, in order.
  std::string target;               // For a link.
  // A checksum of its inode and times, which saves reading it again while they hold; 0 for none.
  std::uint64_t stamp = 0;
  bool tracked = false;  // By Git. It stays so where the repository has not come along.
  bool operator==(const FileEntry&) const = default;
};

using Manifest = std::map<std::string, FileEntry>;  // By path.

inline constexpr std::size_t chunk_bytes = std::size_t{1} << 20U;
inline constexpr std::size_t max_workspace_files = 200'000;
inline constexpr std::uint64_t max_workspace_bytes = std::uint64_t{16} << 30U;

// Where the workspaces lie that Perdure makes. Like the store's directory, it is no part of any
// workspace that surrounds it.
[[nodiscard]] inline std::string workspaces_beside(const std::string& store) {
  return store + "-workspaces";
}

[[nodiscard]] bool same_content(const FileEntry& one, const FileEntry& other);

[[nodiscard]] bool has_below(const Manifest& manifest, const std::string& folder);

// Refuses a path that could lead out of the workspace, and a size that its chunks lack. Unless Git
// tracks the entry, it also refuses a link that leads out, and a name that is kept for credentials.
[[nodiscard]] Refusal check_entry(const FileEntry& entry);

// Refuses a path below a file or a link, and a workspace over the limits.
[[nodiscard]] Refusal check_manifest(const Manifest& manifest);

}  // namespace perdure
