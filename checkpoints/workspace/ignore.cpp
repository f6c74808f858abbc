#include "checkpoints/workspace/ignore.hpp"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <span>

#include <fnmatch.h>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::vector<std::string> components(std::string_view path) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(path, '/')) {
    if (!part.empty()) {
      parts.emplace_back(part.begin(), part.end());
    }
  }
  return parts;
}

// reached[i] says whether the patterns so far can take the first i names.
bool matches(std::span<const std::string> patterns, std::span<const std::string> names) {
  std::vector<bool> reached(names.size() + 1);
  reached[0] = true;
  for (const std::string& pattern : patterns) {
    // "**" takes any number of names, but at the end it means what is inside, so at least one.
    const bool many = pattern == "**";
    const bool may_be_none = many && &pattern != &patterns.back();
    std::vector<bool> next(reached.size());
    next[0] = may_be_none && reached[0];
    for (std::size_t i = 1; i < next.size(); ++i) {
      next[i] = many ? next[i - 1] || reached[i - 1] || (may_be_none && reached[i])
                     : reached[i - 1] && fnmatch(pattern.c_str(), names[i - 1].c_str(), 0) == 0;
    }
    reached = std::move(next);
  }
  return reached.back();
}

bool applies(const IgnoreRule& rule, std::span<const std::string> names) {
  return rule.anywhere ? fnmatch(rule.parts[0].c_str(), names.back().c_str(), 0) == 0
                       : matches(rule.parts, names.subspan(std::ranges::count(rule.base, '/')));
}

}  // namespace

void add_ignore_rules(std::vector<IgnoreRule>& rules, const std::string& base,
                      std::string_view text, Ruler by) {
  const std::string typed = as_typed(text);
  for (std::string_view line : lines(typed)) {
    while (line.ends_with(' ') && !line.ends_with("\\ ")) {
      line.remove_suffix(1);
    }
    if (line.starts_with('#')) {
      continue;
    }
    IgnoreRule rule{.base = base,
                    .directories_only = line.ends_with('/'),
                    .includes = line.starts_with('!'),
                    .by = by};
    line.remove_prefix(rule.includes ? 1 : 0);
    rule.parts = components(line);
    rule.anywhere = rule.parts.size() == 1 && !line.starts_with('/');
    if (!rule.parts.empty()) {
      rules.push_back(std::move(rule));
    }
  }
}

std::optional<Ruler> ignored_by(const std::vector<IgnoreRule>& rules, std::string_view path,
                                bool is_directory) {
  const std::vector<std::string> names = components(path);
  for (const Ruler ruler : {Ruler::perdure, Ruler::git}) {
    for (const IgnoreRule& rule : rules | std::views::reverse) {
      if (rule.by == ruler && (is_directory || !rule.directories_only) &&
          path.starts_with(rule.base) && applies(rule, names)) {
        return rule.includes ? std::nullopt : std::optional(ruler);
      }
    }
  }
  return std::nullopt;
}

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
    if (const bool ignored = ignored_by(rules, path.substr(0, slash), is_directory).has_value();
        ignored || !is_directory) {
      return ignored;
    }
    start = slash + 1;
  }
}

}  // namespace perdure
