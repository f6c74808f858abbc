#include "state/definition/path.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// One step into a value: .key, ["key"] or [0].
struct Selector {
  std::size_t length = 0;  // As it is written.
  std::string_view key;
  std::optional<std::size_t> index;
};

std::optional<Selector> selector_at(std::string_view text) {
  constexpr std::size_t most_digits = 9;
  if (text.starts_with('.')) {
    const std::string_view key = text.substr(1, text.find_first_of(".[", 1) - 1);
    return is_variable_name(key) ? std::optional(Selector{key.size() + 1, key}) : std::nullopt;
  }
  if (text.starts_with("[\"") || text.starts_with("['")) {
    const std::size_t close = text.find(std::string{text[1], ']'}, 2);
    if (close == std::string_view::npos) {
      return std::nullopt;
    }
    return Selector{close + 2, text.substr(2, close - 2)};
  }
  const std::size_t close = text.find(']');
  if (!text.starts_with('[') || close < 2 || close > most_digits + 1) {
    return std::nullopt;
  }
  const std::string digits(text.substr(1, close - 1));
  if (!std::ranges::all_of(digits, is_digit)) {
    return std::nullopt;
  }
  return Selector{close + 1, {}, std::stoul(digits)};
}

const Json* select(const Json& value, const Selector& selector) {
  if (!selector.index) {
    return value.find(selector.key);
  }
  return *selector.index < value.items().size() ? &value.items()[*selector.index] : nullptr;
}

// Why `selector` finds nothing in `value`, as what follows the value's path in a sentence.
std::string why_not(const Json& value, const Selector& selector) {
  if (value.is_array()) {
    const std::size_t size = value.items().size();
    return selector.index ? fmt::format("has {} item{}", size, size == 1 ? "" : "s")
                          : "is a list, so it takes an index such as [0]";
  }
  if (!value.is_object()) {
    return fmt::format("is {}, which has no parts", brief(serialize(value), 80));
  }
  if (selector.index) {
    return "is an object, not a list";
  }
  return fmt::format(
      "has no '{}'{}", selector.key,
      did_you_mean(selector.key, map_to_vector(value.members(), &Json::Member::key)));
}

}  // namespace

bool is_path(std::string_view text) {
  if (is_variable_name(text)) {
    return true;
  }
  const std::string name = first_name(text);
  if (!is_variable_name(name) || name.starts_with('.')) {
    return false;
  }
  text.remove_prefix(name.size());
  while (const std::optional<Selector> selector = selector_at(text)) {
    text.remove_prefix(selector->length);
  }
  return text.empty();
}

bool starts_at(std::string_view path, std::string_view name) {
  return !name.empty() && path.starts_with(name) &&
         (path.size() == name.size() || path[name.size()] == '.' || path[name.size()] == '[');
}

const Variable* variable_of(std::string_view path, const Variables& variables) {
  const Variable* longest = nullptr;
  for (const Variable& variable : variables) {
    if (starts_at(path, variable.name) &&
        (longest == nullptr || variable.name.size() > longest->name.size())) {
      longest = &variable;
    }
  }
  return longest;
}

std::string first_name(std::string_view path) {
  return std::string(path.substr(0, path.find_first_of(".[", 1)));
}

PathFinder::Found PathFinder::find(std::string_view path) {
  const Variable* variable = variable_of(path, *local_);
  if (variable == nullptr) {
    variable = variable_of(path, *variables_);
  }
  if (variable == nullptr) {
    return {.fault = fmt::format("the variable '{}' has no value", first_name(path))};
  }
  const auto [entry, is_new] = parsed_.try_emplace(variable);
  if (is_new) {
    entry->second = parse_stored_json(variable->value);
  }
  const Json* value = &entry->second;
  for (std::size_t at = variable->name.size(); at < path.size();) {
    const std::optional<Selector> selector = selector_at(path.substr(at));
    if (!selector) {
      return {.fault = "it is not a path"};
    }
    const Json& whole = opened(*value);
    value = select(whole, *selector);
    if (value == nullptr) {
      return {.fault = fmt::format("{} {}", path.substr(0, at), why_not(whole, *selector))};
    }
    at += selector->length;
  }
  return {value};
}

// A value from the command line is text, and so is JSON that a tool has put inside its JSON.
const Json& PathFinder::opened(const Json& value) {
  if (!value.is_string()) {
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter): this finder holds it.
  }
  const auto [entry, is_new] = decoded_.try_emplace(&value);
  if (is_new) {
    entry->second = parse_json(value.text()).value_or(Json());
  }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
  return entry->second.is_object() || entry->second.is_array() ? entry->second : value;
}

}  // namespace perdure
