#include "tools/workspace.hpp"

#include <algorithm>
#include <climits>

#include <fmt/format.h>
#include <unistd.h>

#include "state/files.hpp"
#include "support/key_files.hpp"
#include "support/os/files.hpp"
#include "support/os/kernel.hpp"
#include "support/os/process.hpp"
#include "support/os/shortage.hpp"
#include "support/os/user_folders.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_bytes = std::size_t{32} << 20U;

// The same as weakly_canonical, which makes a system call for each part of even a plain path.
fs::path without_links(const fs::path& path) {
  const bool is_plain = path.is_absolute() && path.has_filename() &&
                        path.native() == path.lexically_normal().native();
  return is_plain && is_free_of_links(path) ? path : fs::weakly_canonical(path);
}

// weakly_canonical leaves a link in place only if it leads nowhere, and a write would follow it.
bool has_dangling_link(fs::path path, const fs::path& root) {
  for (; path != root && path.has_relative_path(); path = path.parent_path()) {
    if (fs::is_symlink(path)) {
      return true;
    }
  }
  return false;
}

bool in_git_folder(const std::string& name) {
  return fold_case("/" + name + "/").find("/.git/") != std::string::npos;
}

// Also if it is the folder itself. It looks at the names alone.
bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// The sandbox.

using Words = std::vector<std::string>;

bool is_below(const fs::path& path, const fs::path& root) {
  return is_within(path, root) && path != root;
}

void hide_at(Words& words, const fs::path& path, const fs::path& seen) {
  std::error_code absent;
  if (const fs::file_status status = fs::symlink_status(path, absent); fs::is_directory(status)) {
    words.insert(words.end(), {"--tmpfs", seen, "--remount-ro", seen});
  } else if (fs::exists(status) && !fs::is_symlink(status)) {
    words.insert(words.end(), {"--dev-bind", "/dev/null", seen});
  }
}

void hide(Words& words, const fs::path& path) { hide_at(words, path, path); }

// Where `hidden` shows among the folders given. Each is seen under its name, which may be that of a
// link.
std::vector<fs::path> places_of(const fs::path& hidden, const Words& shown) {
  std::vector<fs::path> places;
  for (const fs::path name : shown) {
    std::error_code absent;
    if (const fs::path folder = fs::canonical(name, absent);
        is_within(hidden, folder) && fs::exists(hidden, absent)) {
      places.push_back((name / hidden.lexically_relative(folder)).lexically_normal());
    }
  }
  return places;
}

// A mount point cannot be renamed, so no folder above `path` can be swapped for another either.
void pin_folders_above(Words& words, const fs::path& path, const fs::path& workspace) {
  if (const fs::path above = path.parent_path(); is_below(above, workspace)) {
    pin_folders_above(words, above, workspace);
    words.insert(words.end(), {"--bind", above, above});
  }
}

// One that cannot be read here cannot be read in the sandbox either.
bool is_key(const fs::directory_entry& entry) {
  std::error_code absent;
  if (!has_key_name(entry.path().native()) || !entry.is_regular_file(absent) ||
      entry.file_size(absent) > max_key_file_bytes || access(entry.path().c_str(), R_OK) != 0) {
    return false;
  }
  const std::string bytes = read_file(entry.path(), max_key_file_bytes);
  return holds_private_key(bytes) || is_key_file(entry.path().native(), bytes);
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
        entry->is_socket(unreadable) || is_key(*entry)) {
      finds.hidden.push_back(entry->path());
      entry.disable_recursion_pending();
    } else if (entry->path().filename() == ".git" && !entry->is_symlink(unreadable)) {
      finds.repositories.push_back(entry->path());
    }
  }
  throw_if_shortage("cannot look through the workspace", unreadable.value());
  return finds;
}

// Under a path of their own, since a session's copies of them are in the store, which is hidden.
void show_skills(Words& words, const ToolSite& site) {
  for (const auto& [variable, folder] : site.skills) {
    const fs::path real = skill_path(site, folder);
    const fs::path seen = fs::path("/skills") / variable;
    words.insert(words.end(), {"--ro-bind", real, seen, "--setenv", variable, seen});
    for (const fs::path hidden : look_through(real).hidden) {
      hide_at(words, hidden, seen / hidden.lexically_relative(real));
    }
  }
}

}  // namespace

Workspace::Workspace(const ToolSite& site)
    : is_source_(!site.source.empty() && !fs::exists(site.workspace)),
      read_only_(site.read_only),
      secrets_(site.secrets) {
  const std::string& root = is_source_ ? site.source : site.workspace;
  if (!fs::is_directory(root)) {
    throw bad_input(fmt::format("the workspace {} does not exist", root));
  }
  root_ = without_links(root);
  if (!site.store.empty()) {
    store_ = without_links(site.store);
  }
  if (is_source_) {
    user_prefixes_ = user_prefixes(workspaces_beside(store_), root_);
  }
}

// ".." goes before links are resolved: weakly_canonical would leave the link in "missing/../link".
fs::path Workspace::as_written(const std::string& given) const {
  return (root_ / given).lexically_normal();
}

fs::path Workspace::to_read(const std::string& given) const {
  if (given.find('\0') != std::string::npos) {
    throw bad_input("a path cannot hold a NUL character");
  }
  if (given.size() > PATH_MAX) {
    throw bad_input(fmt::format("a path has at most {} bytes", PATH_MAX));
  }
  fs::path path = without_links(as_written(given));
  if (!is_within(path, root_)) {
    throw bad_input(fmt::format("{} is outside the workspace", given));
  }
  if (has_dangling_link(path, root_)) {
    throw bad_input(fmt::format("{} is or passes a link that leads nowhere", given));
  }
  if (is_withheld(path)) {
    throw bad_input(fmt::format("{} is part of the session store, or of another workspace", given));
  }
  if (is_credential_path(name(path)) || is_credential_path(name(as_written(given)))) {
    throw bad_input(fmt::format("{} may hold credentials, so file tools leave it alone", given));
  }
  return path;
}

fs::path Workspace::to_write(const std::string& given) const {
  if (is_source_) {
    throw bad_input("the workspace has been removed");
  }
  fs::path path = to_read(given);
  // A hook, or a setting that names a program, would run without the approval that shell needs.
  if (in_git_folder(name(path)) || is_within(path, fs::weakly_canonical(root_ / ".git")) ||
      in_git_folder(name(as_written(given)))) {
    throw bad_input(fmt::format("{} is part of .git, which file tools do not write", given));
  }
  if (std::ranges::any_of(read_only_, [&](const std::string& file) {
        return is_within(path, without_links(file));
      })) {
    throw bad_input(fmt::format("{} defines this agent, so file tools do not write it", given));
  }
  if (!path.has_filename()) {
    throw bad_input(fmt::format("{} names a folder, not a file", given));
  }
  return path;
}

std::string Workspace::content(const fs::path& file) const {
  const fs::file_status status = fs::status(file);
  if (!fs::exists(status)) {
    throw bad_input(fmt::format("{} does not exist", name(file)));
  }
  if (!fs::is_regular_file(status)) {
    throw bad_input(fmt::format("{} is {}", name(file),
                                fs::is_directory(status) ? "a folder" : "not a regular file"));
  }
  if (fs::file_size(file) > max_file_bytes) {
    throw bad_input(
        fmt::format("{} is larger than the limit of {} bytes", name(file), max_file_bytes));
  }
  std::string bytes = read_all(open_to_read(file).get(), name(file), max_file_bytes);
  if (holds_private_key(bytes) || is_key_file(file.native(), bytes)) {
    throw bad_input(
        fmt::format("{} holds a private key, so file tools leave it alone", name(file)));
  }
  return bytes;
}

std::string Workspace::name(const fs::path& path) const { return path.lexically_relative(root_); }

bool Workspace::is_withheld(const fs::path& path) const {
  const fs::path others = workspaces_beside(store_);
  return !store_.empty() &&
         (is_within(path, store_) || (is_within(path, others) && !is_within(root_, others)) ||
          is_in_user_folder(user_prefixes_, path));
}

std::string Workspace::redacted(std::string_view text) const { return redact(secrets_, text); }

std::string skill_path(const ToolSite& site, const std::string& folder) {
  return (fs::path(site.scripts) / folder).lexically_normal().parent_path();
}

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
  // Before the workspace, which may be in one of these.
  const fs::path others = workspaces_beside(site.store);
  Words homes = user_prefixes(others);
  for (std::string& prefix : homes) {
    prefix = fs::path(prefix).parent_path();
  }
  homes.push_back(others);
  for (const std::string& home : homes) {
    for (const fs::path& seen : places_of(home, readable)) {
      words.insert(words.end(), {"--tmpfs", seen});
    }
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
  for (const fs::path& seen : places_of(site.store, readable)) {
    hide(words, seen);
  }
  for (const fs::path& seen : places_of(others, {workspace})) {
    hide(words, seen);
  }
  show_skills(words, site);
  words.insert(words.end(), {"--remount-ro", "/", "--"});
  return words;
}

std::vector<std::string> source_view_words(const ToolSite& site) {
  const fs::path copy = site.workspace;
  if (fs::exists(copy)) {
    return {};
  }
  const fs::path source = fs::canonical(site.source);
  const fs::path others = workspaces_beside(site.store);
  if (!user_prefixes(others, source).empty()) {
    throw bad_input("the workspace has users' folders in it");
  }
  fs::create_directories(copy.parent_path());
  // A link in the source may name the source by its own path, so that is read-only too.
  Words words = {"bwrap",   "--dev-bind",       "/",         "/",    "--ro-bind", source,    source,
                 "--tmpfs", copy.parent_path(), "--ro-bind", source, copy,        "--chdir", copy};
  for (const fs::path& hidden : {fs::path(site.store), others}) {
    if (is_below(hidden, source) && fs::exists(hidden)) {
      const fs::path seen = copy / hidden.lexically_relative(source);
      words.insert(words.end(), {"--tmpfs", seen, "--remount-ro", seen});
    }
  }
  words.insert(words.end(), {"--remount-ro", copy.parent_path(), "--"});
  return words;
}

}  // namespace perdure
