#include "runtime/sessions/workspace.hpp"

#include <filesystem>
#include <set>

#include <fmt/core.h>

#include "runtime/sessions/open_store.hpp"
#include "support/error_codes.hpp"
#include "support/text.hpp"

namespace perdure {

namespace fs = std::filesystem;

WorkspaceSet named_workspace(const std::string& path) {
  if (is_url(path)) {
    throw bad_input("a workspace is a directory on this machine, and not a URL");
  }
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  return {resolved.has_filename() ? resolved : resolved.parent_path(), true};
}

void refuse_conflicts(const FileRestorer& files, const WorkspaceSet& workspace) {
  const std::set<std::string> paths(files.conflicts().begin(), files.conflicts().end());
  if (!paths.empty()) {
    throw bad_input(
        fmt::format(
            "{} has files that differ from the session's, and none is overwritten: {}. Nothing was "
            "changed; move them away",
            workspace.path, brief(join({paths.begin(), paths.end()}, ", "), 600)),
        ErrorCode::workspace_in_use);
  }
}

void commit_with_files(FileRestorer* files, const std::function<void()>& commit) {
  const auto keep = [files] {
    if (files != nullptr) {
      files->keep();
    }
  };
  try {
    commit();
  } catch (const Error& error) {
    // It may have been stored, and the session's next run would then record the files as removed.
    if (error.kind() == Error::Kind::unavailable) {
      keep();
    }
    throw;
  }
  keep();
}

void create_workspace(const WorkspaceSet& workspace) {
  std::error_code error;
  fs::create_directories(workspace.path, error);
  if (error) {
    throw bad_input(
        fmt::format("cannot use {} as the workspace: {}", workspace.path, error.message()));
  }
}

}  // namespace perdure
