#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

// The paths that a Git checkout tracks. It reads the index, as gitformat-index(5) describes it,
// since running git would obey a configuration that a tool may have written. An index that cannot
// be understood tracks nothing, and a split one only what it lists itself. It blocks, and is for
// one thread at a time.
class GitIndex {
 public:
  // Reads the index again if it has changed. `checkout` ends in a slash, and holds a .git.
  void refresh(const std::string& checkout);

  // Whether it has that path, which is relative to the checkout, or one below it.
  [[nodiscard]] bool tracks(std::string_view path) const;

 private:
  std::uint64_t stamp_ = 0;
  std::vector<std::string> paths_;  // Sorted.
};

}  // namespace perdure
