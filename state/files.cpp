#include "state/files.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

bool is_plain_path(const std::string& text) {
  const fs::path path = text;
  const auto is_odd = [](const fs::path& part) {
    return part.empty() || part == "." || part == "..";
  };
  return !text.empty() && text.size() < 4096 && text.find('\0') == std::string::npos &&
         text.find("//") == std::string::npos && path.is_relative() &&
         std::ranges::none_of(path, is_odd);
}

bool has_target(const FileEntry& link) {
  return !link.target.empty() && link.target.find('\0') == std::string::npos;
}

// After a name, ".." would climb from wherever that name leads, so it may come only at the start.
bool stays_inside(const FileEntry& link) {
  const fs::path target = link.target;
  const auto names =
      std::ranges::find_if(target, [](const auto& part) { return part != ".." && part != "."; });
  return has_target(link) && target.is_relative() &&
         std::count(target.begin(), names, "..") <= std::ranges::count(link.path, '/') &&
         std::count(names, target.end(), "..") == 0;
}

}  // namespace

bool same_content(const FileEntry& one, const FileEntry& other) {
  return one.kind == other.kind && one.chunks == other.chunks && one.target == other.target;
}

bool has_below(const Manifest& manifest, const std::string& folder) {
  const auto below = manifest.lower_bound(folder + '/');
  return below != manifest.end() && below->first.starts_with(folder + '/');
}

Refusal check_entry(const FileEntry& entry) {
  if (!is_plain_path(entry.path)) {
    return fmt::format("the path '{}' leaves the workspace", brief(entry.path, 200));
  }
  // What Git tracks would arrive with a clone too.
  if (!entry.tracked && is_credential_path(entry.path)) {
    return fmt::format("'{}' is a place for credentials", brief(entry.path, 200));
  }
  if (entry.kind == FileKind::link && !(entry.tracked ? has_target(entry) : stays_inside(entry))) {
    return fmt::format("the link '{}' leaves the workspace", brief(entry.path, 200));
  }
  // A bundle's files are written before anyone has trusted it.
  if (('/' + entry.path + '/').find("/.git/hooks/") != std::string::npos) {
    return fmt::format("'{}' is a hook that Git would run", brief(entry.path, 200));
  }
  const auto is_hash = [](const std::string& hash) {
    return hash.size() == 64 && hash.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  const bool has_bytes = entry.kind == FileKind::file || entry.kind == FileKind::executable;
  if ((!has_bytes && entry.size > 0) || (entry.kind != FileKind::link && !entry.target.empty()) ||
      entry.size > max_workspace_bytes ||
      entry.chunks.size() != (entry.size + chunk_bytes - 1) / chunk_bytes ||
      !std::ranges::all_of(entry.chunks, is_hash)) {
    return fmt::format("the content of '{}' is not listed soundly", brief(entry.path, 200));
  }
  return {};
}

Refusal check_manifest(const Manifest& manifest) {
  std::uint64_t bytes = 0;
  for (const auto& [path, entry] : manifest) {
    bytes += entry.size;
    const auto below = manifest.lower_bound(path + '/');
    if (below != manifest.end() && below->first.starts_with(path + '/')) {
      return fmt::format("'{}' lies below a file or a link", brief(below->first, 200));
    }
  }
  if (manifest.size() > max_workspace_files || bytes > max_workspace_bytes) {
    return fmt::format("a workspace holds at most {} files and 16 GiB", max_workspace_files);
  }
  return {};
}

}  // namespace perdure
