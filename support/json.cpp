#include "support/json.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "support/error.hpp"
#include "support/ranges.hpp"

namespace perdure {
namespace {

template <class Wanted, class Variant>
const Wanted& held_or_empty(const Variant& value) {
  static const Wanted empty;
  const auto* held = std::get_if<Wanted>(&value);
  return held != nullptr ? *held : empty;
}

template <class Arithmetic>
std::optional<Arithmetic> read_number(std::string_view digits) {
  Arithmetic value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  return error == std::errc() && end == digits.end() ? std::optional(value) : std::nullopt;
}

// Significant digits and a power of ten, found without arithmetic so that nothing is rounded.
std::string canonical_number(const std::string& digits) {
  const std::size_t mark = std::min(digits.find_first_of("eE"), digits.size());
  std::string significant = digits.substr(0, mark);
  std::int64_t exponent = mark < digits.size() ? std::strtoll(&digits[mark + 1], nullptr, 10) : 0;
  exponent = std::clamp<std::int64_t>(exponent, INT32_MIN, INT32_MAX);
  if (const std::size_t point = significant.find('.'); point != std::string::npos) {
    exponent -= static_cast<std::int64_t>(significant.size() - point - 1);
    significant.erase(point, 1);
  }
  const std::size_t first = significant.find_first_not_of("-0");
  if (first == std::string::npos) {
    return "0";
  }
  const std::size_t last = significant.find_last_not_of('0');
  exponent += static_cast<std::int64_t>(significant.size() - last - 1);
  return (digits.starts_with('-') ? "-" : "") + significant.substr(first, last - first + 1) +
         (exponent == 0 ? "" : "e" + std::to_string(exponent));
}

Json normalized(const Json& value) {
  if (value.is_number()) {
    return Json::Number{canonical_number(value.digits())};
  }
  if (value.is_array()) {
    return map_to_vector(value.items(), normalized);
  }
  if (value.is_object()) {
    Json::Object members;
    for (const auto& [key, member] : value.members()) {
      members.push_back({key, normalized(member)});
    }
    std::ranges::stable_sort(members, {}, &Json::Member::key);
    return members;
  }
  return value;
}

}  // namespace

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(Number value) : value_(std::move(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

bool Json::is_null() const { return std::holds_alternative<std::monostate>(value_); }
bool Json::is_bool() const { return std::holds_alternative<bool>(value_); }
bool Json::is_number() const { return std::holds_alternative<Number>(value_); }
bool Json::is_string() const { return std::holds_alternative<std::string>(value_); }
bool Json::is_array() const { return std::holds_alternative<Array>(value_); }
bool Json::is_object() const { return std::holds_alternative<Object>(value_); }

bool Json::is_true() const { return is_bool() && std::get<bool>(value_); }
std::optional<std::int64_t> Json::integer() const { return read_number<std::int64_t>(digits()); }
std::optional<double> Json::number() const { return read_number<double>(digits()); }
const std::string& Json::digits() const { return held_or_empty<Number>(value_).digits; }
const std::string& Json::text() const { return held_or_empty<std::string>(value_); }
const Json::Array& Json::items() const { return held_or_empty<Array>(value_); }
const Json::Object& Json::members() const { return held_or_empty<Object>(value_); }

const Json* Json::find(std::string_view key) const {
  const Object& all = members();
  const auto found = std::ranges::find(all.rbegin(), all.rend(), key, &Member::key);
  return found == all.rend() ? nullptr : &found->value;
}

const Json& Json::operator[](std::string_view key) const {
  static const Json null;
  const Json* found = find(key);
  return found != nullptr ? *found : null;
}

void Json::set(std::string_view key, Json value) {
  if (is_null()) {
    value_ = Object();
  }
  PERDURE_CHECK(is_object());
  auto& all = std::get<Object>(value_);
  const auto found = std::ranges::find(all.rbegin(), all.rend(), key, &Member::key);
  if (found == all.rend()) {
    all.push_back({std::string(key), std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

bool Json::operator==(const Json& other) const = default;

std::string canonical(const Json& value) { return serialize(normalized(value)); }

std::string as_text(const Json& value) {
  return value.is_string() ? value.text() : serialize(value);
}

std::vector<std::string> texts_in(const Json& list) {
  return map_to_vector(list.items(), &Json::text);
}

}  // namespace perdure
