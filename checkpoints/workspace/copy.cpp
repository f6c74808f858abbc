#include "checkpoints/workspace/copy.hpp"

#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "checkpoints/workspace/manifest.hpp"
#include "support/hash.hpp"
#include "support/os/shortage.hpp"
#include "support/os/user_folders.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Links on the way are resolved, or another name for the source would lead writes back into it.
fs::path target_in_copy(const fs::path& link, const fs::path& source) {
  fs::path written = fs::read_symlink(link);
  const fs::path target = link.parent_path() / written;
  std::error_code looping;
  const fs::path place =
      (fs::weakly_canonical(target.parent_path(), looping) / target.filename()).lexically_normal();
  const auto is_inside = [&](const fs::path& path) {
    return (path.string() + '/').starts_with(source.string() + '/');
  };
  const fs::path end = is_inside(place) ? place : fs::weakly_canonical(target, looping);
  if (looping) {
    return written;
  }
  return is_inside(end) ? end.lexically_relative(link.parent_path()) : place;
}

// Such as the lost+found of a volume. No tool could read it in the source either.
bool is_unreadable(const fs::directory_entry& entry) {
  const int needed = entry.is_directory() ? R_OK | X_OK : R_OK;
  return faccessat(AT_FDCWD, entry.path().c_str(), needed, AT_EACCESS) != 0 && errno == EACCES;
}

void copy_tree(const fs::path& source, const fs::path& draft, const std::string& store,
               const std::stop_token& stop) {
  fs::create_directories(draft);
  const std::vector<std::string> users = user_prefixes(workspaces_beside(store), source);
  for (fs::recursive_directory_iterator entry(source); entry != end(entry); ++entry) {
    throw_if_stopped(stop);
    const fs::path& from = entry->path();
    const fs::path to = draft / from.lexically_relative(source);
    if (from == store || from == workspaces_beside(store) || from == draft ||
        is_in_user_folder(users, from) || (!entry->is_symlink() && is_unreadable(*entry))) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink()) {
      fs::create_symlink(target_in_copy(from, source), to);
    } else if (entry->is_directory()) {
      fs::create_directory(to);
    } else if (entry->is_regular_file()) {
      fs::copy_file(from, to);
      fs::last_write_time(to, entry->last_write_time());  // Build tools go by it.
    }
  }
}

}  // namespace

void copy_workspace(const std::string& source, const std::string& target, const std::string& store,
                    const std::stop_token& stop) {
  std::error_code ignored;
  const auto is_made = [&] {
    return fs::exists(target, ignored) && !fs::is_empty(target, ignored);
  };
  if (is_made()) {
    return;
  }
  const fs::path draft = fs::path(target).replace_filename(".perdure-copying-" + random_name(8));
  try {
    copy_tree(source, draft, store, stop);
    fs::rename(draft, target);
  } catch (const fs::filesystem_error& error) {
    fs::remove_all(draft, ignored);
    throw_if_shortage("cannot copy " + source, error.code().value());
    if (!is_made()) {
      throw Error(Error::Kind::failed, fmt::format("cannot copy the workspace {}: {}: {}", source,
                                                   error.path1().native(), error.code().message()));
    }
  } catch (const Error&) {
    fs::remove_all(draft, ignored);
    throw;
  }
}

}  // namespace perdure
