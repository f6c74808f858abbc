#include "tools/schema/bounds.hpp"

#include <array>

#include <fmt/core.h>

#include "support/text.hpp"
#include "tools/schema/decimal.hpp"

namespace perdure {
namespace {

std::string_view type_of(const Json& value) {
  if (value.is_number()) {
    return is_integer(value) ? "integer" : "number";
  }
  if (value.is_string()) {
    return "string";
  }
  if (value.is_array()) {
    return "array";
  }
  if (value.is_object()) {
    return "object";
  }
  return value.is_bool() ? "boolean" : "null";
}

}  // namespace

Refusal check_type(const Json& schema, const Json& value, const std::string& path) {
  const Json& type = schema["type"];
  if (type.is_null()) {
    return std::nullopt;
  }
  const std::string_view actual = type_of(value);
  std::vector<std::string> allowed;
  for (const Json& name : type.is_array() ? type.items() : Json::Array(1, type)) {
    if (name.text() == actual || (name.text() == "number" && actual == "integer")) {
      return std::nullopt;
    }
    allowed.push_back(name.text());
  }
  return fmt::format("{} must be of type {}, not {}", path, join(allowed, " or "), actual);
}

Refusal check_number(const Json& schema, const Json& value, const std::string& path) {
  struct Bound {
    std::string_view keyword;
    bool (*holds)(std::partial_ordering);
    std::string_view words;
  };
  static constexpr std::array<Bound, 4> bounds{{
      {"minimum", [](std::partial_ordering order) { return std::is_gteq(order); }, "at least"},
      {"maximum", [](std::partial_ordering order) { return std::is_lteq(order); }, "at most"},
      {"exclusiveMinimum", [](std::partial_ordering order) { return std::is_gt(order); }, "above"},
      {"exclusiveMaximum", [](std::partial_ordering order) { return std::is_lt(order); }, "below"},
  }};
  for (const auto& [keyword, holds, words] : bounds) {
    const Json& bound = schema[keyword];
    if (bound.is_number() && !holds(compare_numbers(value, bound))) {
      return fmt::format("{} must be {} {}", path, words, bound.digits());
    }
  }
  const Json& divisor = schema["multipleOf"];
  if (divisor.is_number() && !is_multiple(value, divisor)) {
    return fmt::format("{} must be a multiple of {}", path, divisor.digits());
  }
  return std::nullopt;
}

Refusal check_size(const Json& schema, const std::string& path, const std::string& measure,
                   std::size_t size, std::string_view unit) {
  const Json& least = schema["min" + measure];
  if (least.is_number() && std::is_lt(compare_numbers(size, least))) {
    return fmt::format("{} has too few {}: {}, with a minimum of {}", path, unit, size,
                       least.digits());
  }
  const Json& most = schema["max" + measure];
  if (most.is_number() && std::is_gt(compare_numbers(size, most))) {
    return fmt::format("{} has too many {}: {}, with a maximum of {}", path, unit, size,
                       most.digits());
  }
  return std::nullopt;
}

}  // namespace perdure
