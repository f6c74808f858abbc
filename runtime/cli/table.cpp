#include "runtime/cli/table.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "support/text.hpp"

namespace perdure {

std::string cell(const Json& value) { return value.is_null() ? "" : brief(as_text(value), 100); }

std::string size_text(std::uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"kB", "MB", "GB"}) {
    if (size /= 1000; bytes >= 1000 && (size < 1000 || unit[0] == 'G')) {
      return fmt::format("{:.1f} {}", size, unit);
    }
  }
  return fmt::format("{} bytes", bytes);
}

std::string table(const Json& rows, const std::vector<std::string>& keys) {
  std::vector<std::string> text(rows.items().size() + 1);
  for (const std::string& key : keys) {
    std::size_t width = key.size();
    for (const Json& row : rows.items()) {
      width = std::max(width, cell(row[key]).size());
    }
    for (std::size_t i = 0; i < text.size(); ++i) {
      text[i] += fmt::format("{:<{}}", i == 0 ? key : cell(rows.items()[i - 1][key]), width + 2);
    }
  }
  for (std::string& line : text) {
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return join(text, "\n") + "\n";
}

std::string section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{}\n{}", title, body);
}

}  // namespace perdure
