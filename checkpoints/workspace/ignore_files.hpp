#pragma once

// Reads a workspace's ignore files from the disk. These block, and any thread may use them.

#include <array>
#include <string>
#include <utility>

#include "checkpoints/workspace/ignore.hpp"

namespace perdure {

inline constexpr std::array ignore_files = {std::pair{".gitignore", Ruler::git},
                                            std::pair{".perdureignore", Ruler::perdure}};

// Empty unless there is a regular file. Throws bad input if it is too large, or cannot be read as
// text. Its directory then has to be left out, as the rules may be all that keeps a file private.
[[nodiscard]] std::string read_ignore_file(const std::string& path);

// By the rules in the directories on the way to the file at `path`, which is relative to `root`.
[[nodiscard]] bool is_ignored_in(const std::string& root, const std::string& path);

}  // namespace perdure
