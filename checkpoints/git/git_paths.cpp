#include "checkpoints/git/git_paths.hpp"

#include <algorithm>
#include <string_view>

#include "support/text.hpp"

namespace perdure {
namespace {

// Of a path in a .git folder. Logs of format 1 can have such files.
bool is_only_data(std::string_view path) {
  return is_among(path,
                  {"HEAD", "index", "packed-refs", "shallow", "description", "info/exclude"}) ||
         path.starts_with("refs/") || path.starts_with("logs/") ||
         (path.starts_with("objects/") && !path.starts_with("objects/info/"));
}

}  // namespace

bool controls_git(const std::string& path, bool is_link,
                  const std::function<bool(const std::string&)>& exists) {
  for (std::size_t start = 0; start < path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    std::string name = path.substr(start, end - start);
    std::ranges::transform(name, name.begin(), to_lower);
    if (name == ".git") {
      return is_link || end == path.size() || !is_only_data(std::string_view(path).substr(end + 1));
    }
    if (is_among(name, {"config", "config.worktree", "commondir", "hooks"})) {
      const std::string folder = path.substr(0, start);
      if (exists(folder + "HEAD") && (name == "commondir" || exists(folder + "objects"))) {
        return true;
      }
    }
    start = end + 1;
  }
  return false;
}

}  // namespace perdure
