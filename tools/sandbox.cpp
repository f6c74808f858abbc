#include "tools/sandbox.hpp"

#include <algorithm>
#include <filesystem>

#include "support/credentials.hpp"
#include "support/error.hpp"
#include "support/os/process.hpp"
#include "support/os/shortage.hpp"
#include "tools/workspace.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool is_below(const fs::path& path, const fs::path& root) {
  return is_within(path, root) && path != root;
}

void hide(Words& words, const fs::path& path) {
  std::error_code absent;
  if (const fs::file_status status = fs::symlink_status(path, absent); fs::is_directory(status)) {
    words.insert(words.end(), {"--tmpfs", path, "--remount-ro", path});
  } else if (fs::exists(status) && !fs::is_symlink(status)) {
    words.insert(words.end(), {"--dev-bind", "/dev/null", path});
  }
}

// A mount point cannot be renamed, so no folder above `path` can be swapped for another either.
void pin_folders_above(Words& words, const fs::path& path, const fs::path& workspace) {
  if (const fs::path above = path.parent_path(); is_below(above, workspace)) {
    pin_folders_above(words, above, workspace);
    words.insert(words.end(), {"--bind", above, above});
  }
}

struct Finds {
  Words repositories;
  Words hidden;  // Credentials, and sockets, which lead out of the sandbox whatever the network.
};

Finds look_through(const fs::path& workspace) {
  Finds finds;
  std::error_code unreadable;
  fs::recursive_directory_iterator entry(workspace, fs::directory_options::skip_permission_denied,
                                         unreadable);
  for (; entry != end(entry); entry.increment(unreadable)) {
    if (is_credential_path(entry->path().lexically_relative(workspace).native()) ||
        entry->is_socket(unreadable)) {
      finds.hidden.push_back(entry->path());
      entry.disable_recursion_pending();
    } else if (entry->path().filename() == ".git" && !entry->is_symlink(unreadable)) {
      finds.repositories.push_back(entry->path());
    }
  }
  throw_if_shortage("cannot look through the workspace", unreadable.value());
  return finds;
}

}  // namespace

void require_sandbox(const Tool& tool) {
  if (tool.sandbox && !find_on_path("bwrap")) {
    throw bad_input(
        "[tools.shell] asks for a sandbox, and bwrap is not on PATH; install bubblewrap. Nothing "
        "runs "
        "without it");
  }
}

std::vector<std::string> sandbox_words(const ToolSite& site, const Tool& tool) {
  const fs::path workspace = site.workspace;
  Words words = {"bwrap",         "--unshare-all", "--die-with-parent",
                 "--new-session", "--cap-drop",    "ALL",
                 "--dev",         "/dev",          "--proc",
                 "/proc",         "--remount-ro",  "/proc",
                 "--tmpfs",       "/tmp",          "--setenv",
                 "HOME",          "/tmp",          "--setenv",
                 "TMPDIR",        "/tmp"};
  Words readable = {"/bin",       "/etc", "/lib",  "/lib32", "/lib64",
                    "/nix/store", "/opt", "/sbin", "/usr"};
  readable.insert(readable.end(), tool.readable.begin(), tool.readable.end());
  for (const std::string& path : readable) {
    words.insert(words.end(), {"--ro-bind-try", path, path});
  }
  for (const char* path : {"/etc/gshadow", "/etc/shadow", "/etc/ssh", "/etc/ssl/private"}) {
    hide(words, path);
  }
  words.insert(words.end(), {"--bind", workspace, workspace, "--chdir", workspace});

  // Whoever could write these could run anything later, outside the sandbox.
  Words guarded = site.read_only;
  const Finds finds = look_through(workspace);
  guarded.insert(guarded.end(), finds.repositories.begin(), finds.repositories.end());
  std::erase_if(guarded, [&](const std::string& path) {
    std::error_code absent;
    return !is_below(path, workspace) || !fs::exists(path, absent);
  });
  for (const std::string& path : guarded) {
    pin_folders_above(words, path, workspace);
  }
  pin_folders_above(words, site.store, workspace);
  for (const std::string& path : guarded) {
    words.insert(words.end(), {"--ro-bind", path, path});
  }
  for (const std::string& path : finds.hidden) {
    hide(words, path);
  }
  readable.push_back(workspace);
  // A folder is seen under the name that it was given, which may be that of a link.
  for (const fs::path path : readable) {
    std::error_code absent;
    if (const fs::path real = fs::canonical(path, absent); is_within(site.store, real)) {
      hide(words, (path / fs::path(site.store).lexically_relative(real)).lexically_normal());
    }
  }
  words.insert(words.end(), {"--remount-ro", "/", "--"});
  return words;
}

}  // namespace perdure
