#include "runtime/agent/table.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "runtime/agent/placeholders.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Entries are found by name, and checked against each other, in time that grows with their square.
constexpr std::size_t max_entries = 1000;

}  // namespace

Table::Table(std::shared_ptr<const TomlFile> file) : file_(std::move(file)), value_(&file_->root) {}

std::vector<std::string> Table::keys() const {
  std::vector<std::string> all(value_->members().size());
  std::ranges::transform(value_->members(), all.begin(), &Json::Member::key);
  return all;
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
  std::vector<std::string> all(items.size());
  std::ranges::transform(items, all.begin(), &Json::text);
  return all;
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
  std::vector<Table> all;
  all.reserve(items.size());
  for (const Json& item : items) {
    all.push_back(child(item, path_to(key)));
  }
  return all;
}

Error Table::error(std::string_view key, const std::string& message) const {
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

}  // namespace perdure
