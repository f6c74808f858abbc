#include "runtime/sessions/own_workspaces.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>

#include <fmt/format.h>

#include "support/hash.hpp"
#include "support/os/user_folders.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t longest_name = 200;  // A file's name has at most 255 bytes.
constexpr std::string_view made_prefix = "made-";

fs::path home_of(const OpenStore& storage) { return workspaces_beside(storage.directory); }

// A capital gets a '+' before it, which no id has, since a file system may ignore case.
fs::path folder_of_session(const OpenStore& storage, const std::string& id) {
  check_session_id(id);
  std::string name;
  for (const char c : id) {
    name += is_upper(c) ? std::string{'+', c} : std::string{c};
  }
  return home_of(storage) / "sessions" / (name.size() > NAME_MAX ? id : name);
}

fs::path links_of_user(const OpenStore& storage, const std::string& user) {
  return home_of(storage) / "users" / digest(user);
}

void create_home(const OpenStore& storage) {
  fs::create_directories(home_of(storage));
  fs::permissions(home_of(storage), fs::perms::owner_all);
}

std::vector<fs::path> children_of(const fs::path& folder) {
  return fs::is_directory(folder)
             ? std::vector<fs::path>(fs::directory_iterator(folder), fs::directory_iterator())
             : std::vector<fs::path>();
}

// A tool may have left folders that cannot be written, as Go does in its cache. No link is
// followed.
void remove_tree(const fs::path& path) {
  if (fs::is_directory(fs::symlink_status(path))) {
    std::error_code not_ours;
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, not_ours);
    std::ranges::for_each(children_of(path), remove_tree);
  }
  fs::remove(path);
}

bool has_twin_in_other_case(const fs::path& path) {
  std::string other = path.filename();
  for (char& c : other) {
    c = is_upper(c) ? to_lower(c) : to_upper(c);
  }
  std::error_code absent;
  return other != path.filename() && fs::equivalent(path, path.parent_path() / other, absent);
}

// As on a Mac's disk that a container has mounted. The folder may be the mount point, so only a
// name inside it tells.
bool ignores_case(const fs::path& folder) {
  const fs::path probe = folder / (".perdure-case-" + random_name(8));
  std::error_code refused;
  if (!fs::create_directory(probe, refused)) {
    return std::ranges::any_of(children_of(folder), has_twin_in_other_case);
  }
  const bool ignores = has_twin_in_other_case(probe);
  fs::remove(probe);
  return ignores;
}

// What comes before the user's name, with its links resolved.
std::string prefix_of(const std::string& pattern) {
  const std::string path = fs::absolute(pattern).lexically_normal();
  const std::size_t at = path.find(user_placeholder);
  if (at == std::string::npos) {
    throw bad_input(fmt::format("the workspace {} would be the same for every user", pattern));
  }
  const fs::path start = path.substr(0, at);
  return fs::weakly_canonical(start.parent_path()) / start.filename();
}

// A user's tools can put a link at files/ann/docs, which must not lead to files/bob.
void refuse_link_out(const std::string& prefix, const std::string& path) {
  const std::string own = fs::weakly_canonical(path.substr(0, path.find('/', prefix.size())));
  if (!(fs::weakly_canonical(path).string() + '/').starts_with(own + '/')) {
    throw bad_input(fmt::format("the workspace {} leads out of {} through a link", path, own));
  }
}

std::string file_name_of(const std::string& user, bool keeps_capitals) {
  std::string name;
  for (const char& c : user) {
    const bool is_inner = &c != &user.front() && &c != &user.back();
    const bool is_plain = is_lower(c) || is_digit(c) || (is_upper(c) && keeps_capitals) ||
                          c == '_' || c == '@' || c == '+' || (is_inner && (c == '.' || c == '-'));
    name += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return name.size() <= longest_name ? name : name.substr(0, longest_name / 2) + '~' + digest(user);
}

// Format 1 put them directly in the home. Those that the log names before its last fork or import
// are another session's.
std::vector<fs::path> older_workspaces(const OpenStore& storage, const std::string& id) {
  std::vector<fs::path> paths;
  const auto note = [&](const Entry& entry, std::size_t) {
    const auto* workspace = std::get_if<WorkspaceSet>(&entry.event);
    if (workspace == nullptr) {
      paths.clear();
    } else if (const fs::path path = workspace->path;
               workspace->named && workspace->kind == WorkspaceKind::common &&
               path.parent_path() == home_of(storage) &&
               !is_among(path.filename().native(), {"sessions", "users"})) {
      paths.push_back(path);
    }
    return true;
  };
  const Refusal damage = damage_in([&] {
    if (const std::optional<Log> log = open_log(*storage.store, id)) {
      scan(*log, {1, log->head.seq}, note, {WorkspaceSet::type, Forked::type, Imported::type});
    }
  });
  return damage ? std::vector<fs::path>() : paths;
}

}  // namespace

WorkspaceSet own_workspace(const OpenStore& storage, const std::string& id) {
  create_home(storage);
  return {folder_of_session(storage, id) / random_name(8), true, WorkspaceKind::made};
}

bool is_own_path(const OpenStore& storage, const std::string& id, const std::string& path) {
  return fs::path(path).parent_path() == folder_of_session(storage, id);
}

std::string user_folder(const std::string& pattern, const std::string& user) {
  const std::string prefix = prefix_of(pattern);
  const fs::path parent = fs::path(prefix).parent_path();
  std::error_code refused;
  fs::create_directories(parent, refused);
  const std::string whole = fs::absolute(pattern).lexically_normal();
  std::string path =
      prefix + replace_all(whole.substr(whole.find(user_placeholder)), user_placeholder,
                           file_name_of(user, !ignores_case(parent)));
  refuse_link_out(prefix, path);
  return path;
}

void note_user_folders(const OpenStore& storage, const std::string& pattern) {
  if (pattern.find(user_placeholder) != std::string::npos) {
    create_home(storage);
    note_user_prefix(home_of(storage), prefix_of(pattern));
  }
}

// The note comes first, so that no crash leaves a folder that erasing the user would miss.
void open_user_folder(const OpenStore& storage, const WorkspaceSet& workspace) {
  for (const std::string& kept : {storage.directory, home_of(storage).string()}) {
    if ((kept + '/').starts_with(workspace.path + '/') || workspace.path.starts_with(kept + '/')) {
      throw bad_input(fmt::format("a user's folder cannot hold the store or lie in it, as {} would",
                                  workspace.path));
    }
  }
  for (const std::string& prefix : user_prefixes(home_of(storage))) {
    if (workspace.path.starts_with(prefix)) {
      refuse_link_out(prefix, workspace.path);
    } else if (prefix.starts_with(workspace.path + '/')) {
      throw bad_input(
          fmt::format("a user's folder cannot hold those of others, as {} would", workspace.path));
    }
  }
  const fs::path links = links_of_user(storage, workspace.user);
  const std::string name = digest(workspace.path);
  create_home(storage);
  fs::create_directories(links);
  const fs::path link =
      links / (fs::exists(workspace.path) ? name : std::string(made_prefix) + name);
  std::error_code error;
  fs::create_symlink(workspace.path, link, error);
  if (error && error != std::errc::file_exists) {
    throw fs::filesystem_error("cannot note a user's folder", link, error);
  }
  fs::create_directories(workspace.path, error);
}

void remove_workspaces(const OpenStore& storage, const std::string& id) {
  if (fs::exists(home_of(storage))) {
    std::ranges::for_each(older_workspaces(storage, id), remove_tree);
    remove_tree(folder_of_session(storage, id));
  }
}

void remove_orphaned_workspaces(const OpenStore& storage) {
  Store& store = *storage.store;
  for (const fs::path& folder : children_of(home_of(storage) / "sessions")) {
    const std::string id = replace_all(folder.filename().native(), "+", "");
    const auto exists = [&] { return std::ranges::count(store.sessions(id), id) > 0; };
    if (!exists() && !store.is_owned(id)) {
      const Ownership owner = store.own(id);
      if (!exists()) {
        remove_tree(folder);
      }
    }
  }
}

std::vector<std::string> remove_user_folders(const OpenStore& storage, const std::string& user) {
  const fs::path links = links_of_user(storage, user);
  std::vector<std::string> kept;
  for (const fs::path& link : children_of(links)) {
    if (link.filename().string().starts_with(made_prefix)) {
      remove_tree(fs::read_symlink(link));
    } else {
      kept.push_back(fs::read_symlink(link));
    }
  }
  remove_tree(links);
  std::erase_if(kept, [](const std::string& folder) { return !fs::exists(folder); });
  // No session of this machine may have opened it.
  for (const std::string& prefix : user_prefixes(home_of(storage))) {
    const std::string folder =
        prefix + file_name_of(user, !ignores_case(fs::path(prefix).parent_path()));
    const auto is_there = [&](const std::string& named) { return named.starts_with(folder); };
    if (!children_of(folder).empty() && std::ranges::none_of(kept, is_there)) {
      kept.push_back(folder);
    }
  }
  return kept;
}

}  // namespace perdure
