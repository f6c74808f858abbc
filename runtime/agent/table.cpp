#include "runtime/agent/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sstream>

#include <fmt/format.h>
#include <toml++/toml.h>

#include "state/definition/path.hpp"
#include "state/definition/template.hpp"
#include "support/duration.hpp"
#include "support/os/files.hpp"
#include "support/ranges.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Entries are found by name, and checked against each other, in time that grows with their square.
constexpr std::size_t max_entries = 1000;

// Go's {{json .Id}}, JSON's {{"a": 1}} and prose in braces are not meant for Perdure. A name is,
// with nothing after it, or with the start of a path, a filter or an expression.
bool is_meant_as_placeholder(std::string_view inside) {
  constexpr std::string_view operators = ".[|(+*/<>=!?";
  const std::size_t end = std::min(inside.find_first_of(operators), inside.find(" - "));
  const std::string_view name = inside.substr(0, end);
  const bool is_go = name.ends_with(' ') && (inside[end] == '.' || inside[end] == '(');
  return !is_go && is_variable_name(trim(name));
}

void refuse_placeholders(std::string_view text, bool paths_are_filled) {
  constexpr std::size_t window = 1000;
  for (std::size_t at = 0; (at = text.find("{{", at)) != std::string_view::npos; ++at) {
    if (at > 0 && text[at - 1] == '\\') {
      ++at;
      continue;
    }
    const std::size_t close = text.substr(at, window).find("}}");
    const std::string_view inside =
        close == std::string_view::npos ? "" : trim(text.substr(at + 2, close - 2));
    if (!is_meant_as_placeholder(inside) ||
        (paths_are_filled && is_path(inside) && close + 2 <= longest_placeholder)) {
      continue;
    }
    throw bad_input(fmt::format(
        "{} cannot be filled: {}. For literal braces, write \\{{{{", text.substr(at, close + 2),
        paths_are_filled
            ? fmt::format("a placeholder is a name or a path such as r.lines[0].sku, of at most {} "
                          "bytes, with no filter or expression",
                          longest_placeholder)
            : "only the role, scopes, steps and conditions are templates"));
  }
}

// Reads TOML as Json. No other file includes toml++.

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

Table::Table(std::shared_ptr<const TomlFile> file) : file_(std::move(file)), value_(&file_->root) {}

std::vector<std::string> Table::keys() const {
  return map_to_vector(value_->members(), &Json::Member::key);
}

void Table::allow(const std::vector<std::string>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known, key) == known.end()) {
      const std::string hint = did_you_mean(key, known);
      throw error(key, fmt::format("unknown key '{}'{}{}", brief(key, 80),
                                   name_.empty() ? "" : " in [" + name_ + "]",
                                   hint.empty() ? "; the keys are " + join(known, ", ") : hint));
    }
  }
}

std::string Table::text(std::string_view key, std::string_view otherwise) const {
  expect(key, value(key).is_string(), "a string in quotes");
  return has(key) ? value(key).text() : std::string(otherwise);
}

std::string Table::literal(std::string_view key) const {
  const std::string written = text(key);
  return at_line(key, [&] { return literal_text(written); });
}

std::string Table::required_text(std::string_view key) const {
  std::string found = text(key);
  if (found.empty()) {
    throw error(key, fmt::format("[{}] needs '{}'", name_, key));
  }
  return found;
}

std::vector<std::string> Table::texts(std::string_view key) const {
  const Json::Array& items = value(key).items();
  expect(key, value(key).is_array() && std::ranges::all_of(items, &Json::is_string),
         R"(a list of strings, such as ["a", "b"])");
  expect_few(key, items.size());
  return texts_in(value(key));
}

bool Table::flag(std::string_view key, bool otherwise) const {
  expect(key, value(key).is_bool(), "true or false, without quotes");
  return has(key) ? value(key).is_true() : otherwise;
}

int Table::integer(std::string_view key, int least, int otherwise) const {
  constexpr int most = 1'000'000'000;
  const std::int64_t number = value(key).integer().value_or(INT64_MIN);
  expect(key, least <= number && number <= most,
         fmt::format("a whole number from {} to {}, without quotes", least, most));
  return has(key) ? static_cast<int>(number) : otherwise;
}

Milliseconds Table::seconds(std::string_view key, Milliseconds otherwise) const {
  constexpr double thirty_days = 30 * 24 * 3600;
  const double number = value(key).number().value_or(0);
  expect(key, number >= 0.001 && number <= thirty_days, "a number of seconds, up to 30 days");
  return has(key) ? std::llround(number * 1000) : otherwise;
}

Milliseconds Table::duration(std::string_view key, Milliseconds otherwise) const {
  const Milliseconds length = duration_in(value(key)).value_or(0);
  expect(key, length > 0, fmt::format("above zero, and {}", duration_form));
  return has(key) ? length : otherwise;
}

int Table::share(std::string_view key, int otherwise) const {
  const double number = value(key).number().value_or(-1);
  expect(key, number >= 0 && number <= 1, "a number from 0 to 1");
  return has(key) ? static_cast<int>(std::lround(number * 100)) : otherwise;
}

Money Table::money(std::string_view key, Money otherwise) const {
  const double number = value(key).number().value_or(-1);
  expect(key, number >= 0 && number <= 1e8,
         "an amount from 0 to 100000000, without quotes or a currency");
  return has(key) ? std::llround(number * money_unit) : otherwise;
}

std::size_t Table::index_among(std::string_view key, const std::string& name,
                               const std::vector<std::string>& names) const {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw error(key, fmt::format("'{}' cannot be '{}': the choices are {}{}", path_to(key),
                                 brief(name, 80), join(names, ", "), did_you_mean(name, names)));
  }
  return found - names.begin();
}

Json Table::object(std::string_view key) const {
  JsonFault fault;
  const std::optional<Json> json =
      value(key).is_string() ? parse_json(value(key).text(), &fault) : value(key);
  if (!json) {
    throw error(key, fmt::format("'{}' is not valid JSON: {}", path_to(key), describe(fault)));
  }
  expect(key, json->is_object(), "a table, or a JSON object in a string");
  return *json;
}

Table Table::table(std::string_view key) const {
  expect(key, value(key).is_object(), fmt::format("a table: write [{}]", path_to(key)));
  expect_few(key, value(key).members().size());
  return child(value(key), path_to(key));
}

std::vector<Table> Table::tables(std::string_view key) const {
  const Json::Array& items = value(key).items();
  expect(key, value(key).is_array() && std::ranges::all_of(items, &Json::is_object),
         fmt::format("a list of tables: write [[{}]]", path_to(key)));
  expect_few(key, items.size());
  return map_to_vector(items, [&](const Json& item) { return child(item, path_to(key)); });
}

Error Table::error(std::string_view key, const std::string& message) const {
  if (file_->lines.empty()) {  // It came as JSON.
    return bad_input(fmt::format("{}: {}", file_->path, message));
  }
  const auto found = file_->lines.find(has(key) ? &value(key) : value_);
  return error_at_line(file_->path, found == file_->lines.end() ? 1 : found->second, message);
}

Table Table::child(const Json& value, std::string name) const {
  Table made = *this;
  made.value_ = &value;
  made.name_ = std::move(name);
  return made;
}

std::string Table::path_to(std::string_view key) const {
  return name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
}

void Table::expect(std::string_view key, bool fits, std::string_view kind) const {
  if (has(key) && !fits) {
    throw error(key, fmt::format("'{}' must be {}", path_to(key), kind));
  }
}

void Table::expect_few(std::string_view key, std::size_t entries) const {
  if (entries > max_entries) {
    throw error(key, fmt::format("'{}' holds at most {} entries", path_to(key), max_entries));
  }
}

void check_template(std::string_view text) { refuse_placeholders(text, true); }

void check_templates(const Json& value) {
  check_template(value.text());
  std::ranges::for_each(value.items(), check_templates);
  for (const auto& [key, member] : value.members()) {
    if (const std::vector<std::string> paths = placeholders(key); !paths.empty()) {
      throw bad_input(
          fmt::format("{{{{{}}}}} cannot be filled: it is in a key, and only values "
                      "are templates",
                      paths.front()));
    }
    check_templates(member);
  }
}

std::string literal_text(std::string_view text) {
  refuse_placeholders(text, false);
  return replace_all(std::string(text), "\\{{", "{{");
}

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
