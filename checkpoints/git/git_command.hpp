#pragma once

// Finds a checkout's repository, and runs Git on it. A tool may have written that repository, so
// Git runs without hooks, monitors, transports and the user's own configuration. Callers keep to
// commands that run no filter. These block, and any thread but the event loop's may use them.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/time.hpp"

namespace perdure {

// All three paths are absolute, and hold no link.
struct GitDirectory {
  std::string checkout;
  std::string own;     // It has HEAD and the index.
  std::string common;  // It has the objects and refs. Only a linked worktree's is another.
};

// Of the .git in `checkout`, which is `workspace` or a folder in it. Throws bad input unless that
// lies in the workspace, or names this checkout as its own: a tool cannot point Perdure at the
// repository of somebody else.
[[nodiscard]] GitDirectory find_git_directory(const std::string& workspace,
                                              const std::string& checkout);

struct GitCommand {
  std::vector<std::string> words;  // Those after "git".
  std::string input;
  int input_file = -1;
  std::function<void(std::string_view)> on_output;  // If set, the output is not returned.
  std::vector<std::string> environment;
  Milliseconds timeout = 60'000;
  bool may_fail = false;  // An exit status of 1 is then no error.
};

// For a command whose work grows with the history.
inline constexpr Milliseconds long_git_timeout = 4 * 3'600'000;

// Returns the output. Throws bad input in Git's words if it fails or is not installed, and a
// Shortage if processes or descriptors ran out.
std::string run_git(const GitDirectory& directory, GitCommand command);

// Makes an empty repository without hooks in the directory `checkout`.
GitDirectory init_git_directory(const std::string& checkout, bool uses_sha256 = false);

// The items of Git's output, each of which is followed by `end`.
[[nodiscard]] std::vector<std::string_view> git_items(std::string_view output, char end);

}  // namespace perdure
