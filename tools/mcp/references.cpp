#include "tools/mcp/references.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace perdure {

std::vector<Reference> references_in(std::string_view text) {
  const auto in_name = [](char c) { return is_alphanumeric(c) || c == '_'; };
  std::vector<Reference> found;
  for (std::size_t open = text.find("${"); open != std::string_view::npos;) {
    const std::size_t close = text.find('}', open);
    if (close == std::string_view::npos) {
      break;
    }
    std::string_view inside = text.substr(open + 2, close - open - 2);
    inside.remove_prefix(inside.starts_with("env:") && !inside.starts_with("env:-") ? 4 : 0);
    const std::string_view name = inside.substr(0, inside.find(":-"));
    if (!name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, in_name)) {
      found.push_back({.start = open, .end = close + 1, .name = std::string(name)});
      if (name.size() < inside.size()) {
        found.back().fallback = inside.substr(name.size() + 2);
      }
    }
    open = text.find("${", close);
  }
  return found;
}

std::string expand_references(std::string_view text, const Secrets& values,
                              std::vector<std::string>& missing) {
  std::string expanded;
  std::size_t done = 0;
  for (const Reference& reference : references_in(text)) {
    const std::string value = secret_value(values, reference.name);
    if (value.empty() && !reference.fallback && std::ranges::count(missing, reference.name) == 0) {
      missing.push_back(reference.name);
    }
    expanded.append(text.substr(done, reference.start - done))
        .append(value.empty() ? reference.fallback.value_or("") : value);
    done = reference.end;
  }
  return expanded.append(text.substr(done));
}

}  // namespace perdure
