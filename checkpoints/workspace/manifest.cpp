#include "checkpoints/workspace/manifest.hpp"

namespace perdure {

Manifest manifest_at(const Log& log, Seq last) {
  Manifest manifest;
  const auto add = [&](const Entry& entry, std::size_t) {
    apply_changes(manifest, std::get<FilesRecorded>(entry.event));
    return true;
  };
  scan(log, {1, last}, add, {FilesRecorded::type});
  return manifest;
}

void apply_changes(Manifest& manifest, const FilesRecorded& changes) {
  for (const std::string& path : changes.removed) {
    manifest.erase(path);
  }
  for (const FileEntry& entry : changes.changed) {
    manifest[entry.path] = entry;
  }
}

}  // namespace perdure
