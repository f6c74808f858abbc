#pragma once

// What the built-in tools may touch: the file tools' view of a workspace, and the shell's sandbox.
// It reads the disk, and any thread may use it. Building a sandbox walks the whole workspace, so it
// belongs on the pool.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Decides which files the file tools may touch. It guards against the paths that a model gives, not
// against another process that swaps a folder for a link in between. Refusals are thrown as Errors.
class Workspace {
 public:
  using Path = std::filesystem::path;

  explicit Workspace(const ToolSite& site);

  // The absolute path, free of links, for one that a model gave. It need not exist.
  [[nodiscard]] Path to_read(const std::string& given) const;
  [[nodiscard]] Path to_write(const std::string& given) const;

  // The bytes of a resolved path, if it is a regular file, not too large and not a private key.
  [[nodiscard]] std::string content(const Path& file) const;

  // A resolved path as the model should write it.
  [[nodiscard]] std::string name(const Path& path) const;

  // Whether it is in the store, or among the files of other sessions or users.
  [[nodiscard]] bool is_withheld(const Path& path) const;

  // Text as the model may see it.
  [[nodiscard]] std::string redacted(std::string_view text) const;
  [[nodiscard]] std::string masked(std::string_view text) const { return mask(secrets_, text); }

 private:
  [[nodiscard]] Path as_written(const std::string& given) const;

  Path root_;
  Path store_;
  bool is_source_ = false;  // The session has no copy yet, and reads what all sessions read.
  std::vector<std::string> user_prefixes_;
  std::vector<std::string> read_only_;
  Secrets secrets_;
};

// Where the folder of one of the site's skills is on this machine.
[[nodiscard]] std::string skill_path(const ToolSite& site, const std::string& folder);

// Throws bad input if the tool asks for a sandbox and bubblewrap is not installed.
void require_sandbox(const Tool& tool);

// The start of a command line that runs the rest under bubblewrap. It sees the system's programs
// and the workspace, without the network, and neither the store nor files with the names of
// credentials. What file tools may not write is read-only.
[[nodiscard]] std::vector<std::string> sandbox_words(const ToolSite& site, const Tool& tool);

// Whether the tool is tried on the agent's workspace, read-only, while the session has no copy. If
// the try ends as `unsent`, the call is to be made again in the copy, which is harmless.
[[nodiscard]] inline bool may_read_source(const Tool& tool) {
  return tool.kind == ToolKind::command && tool.effect == Effect::none;
}

// The start of a command line that shows the rest the site's source, read-only, where the copy
// would be. The rest of the machine looks as it is. It is empty if the copy has been made, and
// throws bad input if the source has users' folders in it.
[[nodiscard]] std::vector<std::string> source_view_words(const ToolSite& site);

}  // namespace perdure
