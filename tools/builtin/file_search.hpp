#pragma once

// The tools that look at many files. They block, their work is bounded, and a refusal is thrown as
// an Error.

#include <cstddef>
#include <string>

#include "tools/workspace.hpp"

namespace perdure {

struct FileSelection {
  std::string path;  // A folder or a file, as the model gave it; empty for the workspace.
  std::string glob;  // For the name; with a slash, for the path in the workspace. Empty for all.
  std::size_t depth = 0;  // 1 is the folder's own entries.
};

// These give sorted, redacted lines, and notes on what was left out.
[[nodiscard]] std::string list_files(const Workspace& workspace, const FileSelection& selection);
[[nodiscard]] std::string search_files(const Workspace& workspace, const FileSelection& selection,
                                       const std::string& pattern);

}  // namespace perdure
