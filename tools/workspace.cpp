#include "tools/workspace.hpp"

#include <algorithm>
#include <climits>

#include <fmt/core.h>

#include "support/credentials.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_bytes = std::size_t{32} << 20U;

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

}  // namespace

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

Workspace::Workspace(const ToolSite& site) : read_only_(site.read_only), secrets_(site.secrets) {
  if (!fs::is_directory(site.workspace)) {
    throw bad_input(fmt::format("the workspace {} does not exist", site.workspace));
  }
  root_ = fs::canonical(site.workspace);
  if (!site.store.empty()) {
    store_ = fs::weakly_canonical(site.store);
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
  fs::path path = fs::weakly_canonical(as_written(given));
  if (!is_within(path, root_)) {
    throw bad_input(fmt::format("{} is outside the workspace", given));
  }
  if (has_dangling_link(path, root_)) {
    throw bad_input(fmt::format("{} is or passes a link that leads nowhere", given));
  }
  if (in_store(path)) {
    throw bad_input(fmt::format("{} is part of the session store", given));
  }
  if (is_credential_path(name(path)) || is_credential_path(name(as_written(given)))) {
    throw bad_input(fmt::format("{} may hold credentials, so file tools leave it alone", given));
  }
  return path;
}

fs::path Workspace::to_write(const std::string& given) const {
  fs::path path = to_read(given);
  // A hook, or a setting that names a program, would run without the approval that shell needs.
  if (in_git_folder(name(path)) || is_within(path, fs::weakly_canonical(root_ / ".git")) ||
      in_git_folder(name(as_written(given)))) {
    throw bad_input(fmt::format("{} is part of .git, which file tools do not write", given));
  }
  if (std::ranges::any_of(read_only_, [&](const std::string& file) {
        return fs::weakly_canonical(file) == path;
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
  if (holds_private_key(bytes)) {
    throw bad_input(
        fmt::format("{} holds a private key, so file tools leave it alone", name(file)));
  }
  return bytes;
}

std::string Workspace::name(const fs::path& path) const { return path.lexically_relative(root_); }

bool Workspace::in_store(const fs::path& path) const {
  return !store_.empty() && is_within(path, store_);
}

std::string Workspace::redacted(std::string_view text) const { return redact(secrets_, text); }

void Workspace::refuse_stand_ins(std::string_view text) const {
  for (const Secret& secret : secrets_) {
    const std::string stand_in = fmt::format("[secret {}]", secret.name);
    if (text.find(stand_in) != std::string_view::npos) {
      throw bad_input(fmt::format(
          "{} only stands in for a hidden value; use edit_file on the text around it", stand_in));
    }
  }
}

}  // namespace perdure
