#pragma once

// Choosing and making a session's workspace. These use the disk, on any thread.

#include <functional>
#include <string>

#include "checkpoints/workspace/file_restorer.hpp"
#include "state/events.hpp"

namespace perdure {

// With the path absolute and its links resolved. It need not exist yet.
[[nodiscard]] WorkspaceSet named_workspace(const std::string& path);

// Throws bad input if it is missing and cannot be made.
void create_workspace(const WorkspaceSet& workspace);

// Throws bad input that names the files in the way, if there are any.
void refuse_conflicts(const FileRestorer& files, const WorkspaceSet& workspace);

// Keeps the restored files, if any, unless `commit` surely failed.
void commit_with_files(FileRestorer* files, const std::function<void()>& commit);

}  // namespace perdure
