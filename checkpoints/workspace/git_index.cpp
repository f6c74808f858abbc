#include "checkpoints/workspace/git_index.hpp"

#include <algorithm>
#include <optional>

#include "checkpoints/git/git_command.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_index_bytes = std::size_t{256} << 20U;
constexpr std::size_t max_path_bytes = 4096;
constexpr std::size_t header_bytes = 12;
constexpr std::size_t status_bytes = 40;  // An entry starts with what stat() said of its file.

std::size_t number_in(std::string_view bytes) {
  std::size_t number = 0;
  for (const unsigned char byte : bytes) {
    number = (number << 8U) | byte;
  }
  return number;
}

// Version 4 starts a path with the number of bytes to drop from the end of the one before.
std::size_t take_dropped(std::string_view& rest) {
  std::size_t dropped = 0;
  while (!rest.empty() && dropped <= max_path_bytes) {
    const auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    dropped = (dropped << 7U) | (byte & 0x7FU);
    if (byte < 0x80) {
      break;
    }
    ++dropped;
  }
  return dropped;
}

// Nothing unless each entry's flags hold the length of its path, which a wrong size of hash fails.
// Nor for a split index, which has most of its paths in another file.
std::optional<std::vector<std::string>> paths_in(std::string_view index, std::size_t hash_bytes) {
  if (index.size() < header_bytes || !index.starts_with("DIRC")) {
    return std::nullopt;
  }
  const bool is_compressed = number_in(index.substr(4, 4)) == 4;
  std::string_view rest = index.substr(header_bytes);
  std::vector<std::string> paths;
  std::string path;
  for (std::size_t left = number_in(index.substr(8, 4)); left > 0; --left) {
    std::size_t fixed = status_bytes + hash_bytes + 2;
    if (rest.size() < fixed + 2) {
      return std::nullopt;
    }
    const std::size_t flags = number_in(rest.substr(fixed - 2, 2));
    fixed += (flags & 0x4000U) != 0 ? 2 : 0;
    rest.remove_prefix(fixed);
    path.resize(is_compressed ? path.size() - std::min(take_dropped(rest), path.size()) : 0);
    const std::size_t end = std::min(rest.find('\0'), rest.size());
    path += rest.substr(0, end);
    if (path.size() != (flags & 0xFFFU)) {
      return std::nullopt;
    }
    paths.push_back(path);
    const std::size_t padding = is_compressed ? 1 : 8 - ((fixed + end) % 8);
    rest.remove_prefix(std::min(end + padding, rest.size()));
  }
  if (rest.starts_with("link")) {
    return std::nullopt;
  }
  return paths;
}

}  // namespace

void GitIndex::refresh(const std::string& workspace, const std::string& checkout) {
  try {
    const GitDirectory directory = find_git_directory(workspace, checkout);
    const std::string file = directory.own + "/index";
    struct stat status{};
    if (lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
      *this = {};
      return;
    }
    const std::uint64_t stamp = stamp_of(status);
    if (stamp != 0 && stamp == stamp_) {
      return;
    }
    const std::string index = read_file(file, max_index_bytes);
    std::optional<std::vector<std::string>> paths = paths_in(index, 20);  // SHA-1
    if (!paths) {
      paths = paths_in(index, 32);  // SHA-256
    }
    if (!paths) {
      const std::string listing = run_git(directory, {.words = {"ls-files", "-z"}});
      const std::vector<std::string_view> listed = git_items(listing, '\0');
      paths.emplace(listed.begin(), listed.end());
    }
    paths_ = std::move(*paths);
    std::ranges::sort(paths_);
    sum_ = 0;
    for (const std::string& path : paths_) {
      sum_ = checksum(path, sum_);
    }
    stamp_ = stamp;
  } catch (const Shortage&) {
    throw;
  } catch (const Error&) {
    *this = {};
  }
}

bool GitIndex::tracks(std::string_view path) const {
  const std::string folder = std::string(path) + '/';
  const auto below = std::ranges::lower_bound(paths_, folder);
  return std::binary_search(paths_.begin(), below, path) ||
         (below != paths_.end() && below->starts_with(folder));
}

}  // namespace perdure
