#include "checkpoints/workspace/ignore_files.hpp"

#include <filesystem>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {

std::string read_ignore_file(const std::string& path) {
  constexpr std::size_t max_bytes = std::size_t{1} << 20U;
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) {
    return {};
  }
  const std::string name = std::filesystem::path(path).filename();
  std::string text = as_typed(read_all(open_to_read(path).get(), name, max_bytes));
  // In UTF-16, no rule would match. Other bytes are left alone, as a file's name may have any.
  if (text.find('\0') != std::string::npos) {
    throw bad_input(name + " is not text in UTF-8; save it as UTF-8");
  }
  return text;
}

bool is_ignored_in(const std::string& root, const std::string& path) {
  std::vector<IgnoreRule> rules;
  for (std::size_t start = 0;;) {
    const std::string directory = path.substr(0, start);
    for (const auto& [name, ruler] : ignore_files) {
      add_ignore_rules(rules, directory,
                       read_ignore_file(std::filesystem::path(root) / directory / name), ruler);
    }
    const std::size_t slash = path.find('/', start);
    const bool is_directory = slash != std::string::npos;
    if (const bool ignored = is_ignored(rules, path.substr(0, slash), is_directory);
        ignored || !is_directory) {
      return ignored;
    }
    start = slash + 1;
  }
}

}  // namespace perdure
