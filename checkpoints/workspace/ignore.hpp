#pragma once

// The rules of .gitignore and .perdureignore. Any thread may use these; the last two read the disk.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace perdure {

// Perdure's own rules, built in or from a .perdureignore, have the last word over all of Git's.
enum class Ruler { perdure, git };

// One line of a .gitignore or .perdureignore.
struct IgnoreRule {
  std::string base;                // The directory of its file, with a final slash; or empty.
  std::vector<std::string> parts;  // Patterns for the components of a path below that.
  bool anywhere = false;           // It has one part, which may match at any depth.
  bool directories_only = false;
  bool includes = false;  // It started with '!'.
  Ruler by = Ruler::perdure;
};

void add_ignore_rules(std::vector<IgnoreRule>& rules, const std::string& base,
                      std::string_view text, Ruler by);

// A ruler's last rule that matches decides. As in Git, the caller does not enter an ignored
// directory.
[[nodiscard]] std::optional<Ruler> ignored_by(const std::vector<IgnoreRule>& rules,
                                              std::string_view path, bool is_directory);

inline constexpr std::array ignore_files = {std::pair{".gitignore", Ruler::git},
                                            std::pair{".perdureignore", Ruler::perdure}};

// Empty unless there is a regular file. Throws bad input if it is too large, or cannot be read as
// text. Its directory then has to be left out, as the rules may be all that keeps a file private.
[[nodiscard]] std::string read_ignore_file(const std::string& path);

// By the rules in the directories on the way to the file at `path`, which is relative to `root`.
[[nodiscard]] bool is_ignored_in(const std::string& root, const std::string& path);

}  // namespace perdure
