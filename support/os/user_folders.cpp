#include "support/os/user_folders.hpp"

#include <algorithm>

#include "support/hash.hpp"

namespace perdure {

namespace fs = std::filesystem;

// A link is written in one step, so no reader sees half of a note.
void note_user_prefix(const std::string& home, const std::string& prefix) {
  const fs::path link = fs::path(home) / "prefixes" / digest(prefix);
  fs::create_directories(link.parent_path());
  std::error_code error;
  fs::create_symlink(prefix + '*', link, error);
  if (error && error != std::errc::file_exists) {
    throw fs::filesystem_error("cannot note where users' folders are", link, error);
  }
}

std::vector<std::string> user_prefixes(const std::string& home, const std::string& within) {
  std::vector<std::string> prefixes;
  const fs::path notes = fs::path(home) / "prefixes";
  if (!fs::exists(notes)) {
    return prefixes;
  }
  for (const fs::directory_entry& note : fs::directory_iterator(notes)) {
    std::string prefix = fs::read_symlink(note);
    prefix.pop_back();
    if (prefix.starts_with((fs::path(within) / "").native())) {
      prefixes.push_back(std::move(prefix));
    }
  }
  return prefixes;
}

bool is_in_user_folder(const std::vector<std::string>& prefixes, const fs::path& path) {
  const std::string& text = path.native();
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) {
    std::error_code absent;
    return text.starts_with(prefix) && text != prefix &&
           (text.find('/', prefix.size()) != std::string::npos || fs::is_directory(path, absent));
  });
}

}  // namespace perdure
