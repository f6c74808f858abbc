#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

// The paths that a Git checkout tracks. It reads the index, as gitformat-index(5) describes it, so
// that they are known where Git is not installed, and asks Git only about one that it does not
// understand. If that fails too, nothing is tracked. It blocks, and is for one thread at a time.
class GitIndex {
 public:
  // Reads the index again if it has changed. The two are as find_git_directory() takes them.
  void refresh(const std::string& workspace, const std::string& checkout);

  // Whether it has that path, which is relative to the checkout, or one below it.
  [[nodiscard]] bool tracks(std::string_view path) const;

  // A checksum of its paths.
  [[nodiscard]] std::uint64_t sum() const { return sum_; }

 private:
  std::uint64_t sum_ = 0;
  std::uint64_t stamp_ = 0;
  std::vector<std::string> paths_;  // Sorted.
};

}  // namespace perdure
