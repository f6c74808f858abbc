#include "checkpoints/git/git_command.hpp"

#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/os/process.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code absent;
  return fs::canonical(path, absent);
}

// Where the path in `file` leads, which follows `label` and is relative to the file's folder.
fs::path path_in(const fs::path& file, std::string_view label = {}) {
  constexpr std::size_t max_bytes = 8192;
  std::error_code absent;
  const std::string text = fs::is_regular_file(file, absent) ? read_file(file, max_bytes) : "";
  if (text.empty() || !text.starts_with(label)) {
    return {};
  }
  return resolved(file.parent_path() / trim(std::string_view(text).substr(label.size())));
}

// A linked worktree is named in a file, and a submodule in the configuration.
bool names_its_checkout(const GitDirectory& directory) {
  const fs::path own = directory.own;
  if (directory.own != directory.common) {
    return own.parent_path().parent_path() == directory.common &&
           path_in(own / "gitdir") == fs::path(directory.checkout) / ".git";
  }
  const std::string named =
      run_git(directory, {.words = {"config", "--local", "core.worktree"}, .may_fail = true});
  return !named.empty() && resolved(own / trim(named)) == directory.checkout;
}

}  // namespace

GitDirectory find_git_directory(const std::string& workspace, const std::string& checkout) {
  const fs::path folder = resolved(checkout);
  std::error_code absent;
  const fs::path own = fs::is_directory(folder / ".git", absent)
                           ? resolved(folder / ".git")
                           : path_in(folder / ".git", "gitdir: ");
  const fs::path common = fs::exists(own / "commondir", absent) ? path_in(own / "commondir") : own;
  if (folder.empty() || own.empty() || common.empty()) {
    throw bad_input("it leads to no repository");
  }
  const std::string inside = resolved(workspace).string() + '/';
  const GitDirectory directory{folder, own, common};
  const bool is_usable = directory.own.starts_with(inside) ? directory.common.starts_with(inside)
                                                           : names_its_checkout(directory);
  if (!is_usable) {
    throw bad_input("it leads to the repository of another checkout");
  }
  return directory;
}

std::string run_git(const GitDirectory& directory, GitCommand command) {
  const std::optional<std::string> program = find_on_path("git");
  if (!program) {
    throw bad_input("git is not installed");
  }
  std::string output;
  ProcessRequest request{
      .words = {*program, "--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"},
      .environment = std::move(command.environment),
      .directory = directory.checkout,
      .input = std::move(command.input),
      .timeout = command.timeout,
      .input_file = command.input_file,
      .on_output = std::move(command.on_output)};
  if (!request.on_output) {
    request.on_output = [&](std::string_view piece) { output += piece; };
  }
  request.words.insert(request.words.end(), command.words.begin(), command.words.end());
  // No HOME is given, so there is no configuration of the user's. A reflog needs a name.
  request.environment.insert(
      request.environment.end(),
      {"GIT_DIR=" + directory.own, "GIT_WORK_TREE=" + directory.checkout, "GIT_CONFIG_NOSYSTEM=1",
       "GIT_ATTR_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1",
       "GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE=/dev/null/none", "GIT_OPTIONAL_LOCKS=0",
       "GIT_LITERAL_PATHSPECS=1", "GIT_DEFAULT_REF_FORMAT=files", "GIT_COMMITTER_NAME=Perdure",
       "GIT_COMMITTER_EMAIL=perdure@localhost", "LC_ALL=C"});
  EventLoop loop;
  const auto result = await<ProcessResult>(
      loop, [&](const auto& done) { return run_process(loop, std::move(request), done); });
  if (result.shortage) {
    throw Shortage(Error(Error::Kind::failed, result.problem));
  }
  if (result.ending != ProcessResult::Ending::exited ||
      result.status > (command.may_fail ? 1 : 0)) {
    throw bad_input(fmt::format("git {} failed: {}{}", command.words.front(), result.problem,
                                brief(trim(to_utf8(result.errors.bytes)), 300)));
  }
  return output;
}

GitDirectory init_git_directory(const std::string& checkout, bool uses_sha256) {
  const GitDirectory directory{checkout, checkout + "/.git", checkout + "/.git"};
  run_git(directory,
          {.words = {"init", "--quiet", "--template="},
           .environment = {uses_sha256 ? "GIT_DEFAULT_HASH=sha256" : "GIT_DEFAULT_HASH=sha1"}});
  return directory;
}

std::vector<std::string_view> git_items(std::string_view output, char end) {
  std::vector<std::string_view> items;
  while (!output.empty()) {
    items.push_back(output.substr(0, output.find(end)));
    output.remove_prefix(std::min(items.back().size() + 1, output.size()));
  }
  return items;
}

}  // namespace perdure
