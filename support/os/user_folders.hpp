#pragma once

// Where users' folders lie on this machine, so that no other workspace shows them. A place is noted
// as the part of a path that comes before the user's name, such as "/srv/files/" or "/srv/user-".
// `home` is the directory of the workspaces that Perdure makes. These block, on any thread, and
// throw what the disk refuses.

#include <filesystem>
#include <string>
#include <vector>

namespace perdure {

void note_user_prefix(const std::string& home, const std::string& prefix);

// Those that lie in the directory `within`, or all of them.
[[nodiscard]] std::vector<std::string> user_prefixes(const std::string& home,
                                                     const std::string& within = "");

// Whether `path` is a folder that starts with one of them, or lies in such a folder.
[[nodiscard]] bool is_in_user_folder(const std::vector<std::string>& prefixes,
                                     const std::filesystem::path& path);

}  // namespace perdure
