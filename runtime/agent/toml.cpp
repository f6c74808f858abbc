// Reads TOML as Json. The only file that includes toml++.

#include <algorithm>
#include <cmath>
#include <sstream>

#include <fmt/core.h>
#include <toml++/toml.h>

#include "runtime/agent/table.hpp"
#include "support/os/files.hpp"
#include "support/saved_text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_file_bytes = std::size_t{4} << 20U;
constexpr std::size_t max_depth = max_json_depth / 2;

Error too_deep(const std::string& path, std::size_t line) {
  return error_at_line(path, line, fmt::format("values are nested at most {} deep", max_depth));
}

// The length of the comment or string that `text` starts with.
std::size_t literal_length(std::string_view text) {
  if (text.starts_with('#')) {
    return text.find('\n');
  }
  const char mark = text[0];
  const bool multiline = text.starts_with(std::string(3, mark));
  const std::string_view quote = text.substr(0, multiline ? 3 : 1);
  std::size_t at = quote.size();
  while (at < text.size() && !text.substr(at).starts_with(quote)) {
    at += mark == '"' && text[at] == '\\' ? 2 : 1;
  }
  // Such a string's content may end in quotation marks.
  return multiline ? text.find_first_not_of(mark, at) : at + 1;
}

// toml++ bounds the nesting of values, but recurses once for each dot in a key, until the stack
// overflows.
void refuse_deep_keys(std::string_view text, const std::string& path) {
  std::size_t dots = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char next = text[at];
    if (next == '=' || next == ',' || next == '\n') {
      dots = 0;
    } else if (next == '.' && ++dots > max_depth) {
      throw too_deep(path, std::ranges::count(text.substr(0, at), '\n') + 1);
    }
    const bool is_literal = next == '#' || next == '"' || next == '\'';
    at += is_literal ? std::min(literal_length(text.substr(at)), text.size()) : 1;
  }
}

// The values in a table or array. toml++ sorts keys, but the author's order matters to a model.
std::vector<std::pair<std::string, const toml::node*>> children(const toml::node& node) {
  std::vector<std::pair<std::string, const toml::node*>> all;
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) {
      all.emplace_back(key.str(), &value);
    }
    std::ranges::stable_sort(all, std::less(),
                             [](const auto& child) { return child.second->source().begin; });
  } else if (const toml::array* array = node.as_array()) {
    for (const toml::node& item : *array) {
      all.emplace_back("", &item);
    }
  }
  return all;
}

Json scalar(const toml::node& node, const std::string& path) {
  if (const auto* text = node.as_string()) {
    return text->get();
  }
  if (const auto* integer = node.as_integer()) {
    return integer->get();
  }
  if (const auto* flag = node.as_boolean()) {
    return flag->get();
  }
  if (const auto* real = node.as_floating_point()) {
    if (!std::isfinite(real->get())) {
      throw error_at_line(path, node.source().begin.line, "a number must be finite");
    }
    return Json::Number{fmt::format("{}", real->get())};
  }
  std::ostringstream date;
  node.visit([&](const auto& value) { date << value; });
  return date.str();
}

Json to_json(const toml::node& node, const std::string& path, std::size_t depth) {
  if (depth > max_depth) {
    throw too_deep(path, node.source().begin.line);
  }
  if (node.is_value()) {
    return scalar(node, path);
  }
  Json::Object members;
  Json::Array items;
  for (const auto& [key, child] : children(node)) {
    if (node.is_table()) {
      members.push_back({key, to_json(*child, path, depth + 1)});
    } else {
      items.push_back(to_json(*child, path, depth + 1));
    }
  }
  return node.is_table() ? Json(std::move(members)) : Json(std::move(items));
}

void note_lines(const toml::node& node, const Json& json, TomlFile& file) {
  file.lines[&json] = std::max(1, static_cast<int>(node.source().begin.line));
  std::size_t index = 0;
  for (const auto& child : children(node)) {
    note_lines(*child.second, node.is_table() ? json.members()[index].value : json.items()[index],
               file);
    ++index;
  }
}

}  // namespace

std::shared_ptr<const TomlFile> read_toml(const std::string& path) {
  const std::string text = saved_text(read_file(path, max_file_bytes), path);
  refuse_deep_keys(text, path);
  try {
    const toml::table root = toml::parse(text);
    auto file = std::make_shared<TomlFile>(TomlFile{path, to_json(root, path, 0)});
    note_lines(root, file->root, *file);
    return file;
  } catch (const toml::parse_error& error) {
    throw error_at_line(path, error.source().begin.line, error.description());
  }
}

}  // namespace perdure
