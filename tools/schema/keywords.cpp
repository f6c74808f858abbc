#include "tools/schema/keywords.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <tuple>

#include <arpa/inet.h>
#include <fmt/format.h>

#include "support/regex.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Arithmetic on JSON numbers is exact. In doubles, 19.99 is no multiple of 0.01, and 2^53 + 1 would
// pass a maximum of 2^53.

// sign × digits × 10^exponent, with no zero at either end of the digits.
struct Decimal {
  int sign = 0;
  std::string digits;
  std::int64_t exponent = 0;
};

Decimal decimal(const Json& number) {
  const std::string text = canonical(number);
  if (text == "0") {
    return {};
  }
  const std::size_t first = text.starts_with('-') ? 1 : 0;
  const std::size_t mark = text.find('e');
  return {.sign = first == 1 ? -1 : 1,
          .digits = text.substr(first, mark - first),
          .exponent = mark == std::string::npos ? 0 : std::stoll(text.substr(mark + 1))};
}

std::tuple<std::int64_t, std::string> magnitude(const Decimal& number) {
  return {std::ssize(number.digits) + number.exponent, number.digits};
}

// The values of the `format` keyword that are enforced.

bool matches(std::string_view pattern, std::string_view text) {
  std::int64_t steps = 100'000;
  return Regex::compile(pattern).value().search(text, steps) == Regex::Found::yes;
}

bool is_date(std::string_view text) {
  if (!matches("^[0-9]{4}-[0-9]{2}-[0-9]{2}$", text)) {
    return false;
  }
  const auto number = [&](std::size_t at) { return std::stoi(std::string(text.substr(at))); };
  return (std::chrono::year(number(0)) / number(5) / number(8)).ok();
}

// RFC 3339, but the offset may be left out, as Python's naive times have the same format's name.
bool is_time(std::string_view text) {
  return matches(R"(^([01][0-9]|2[0-3]):[0-5][0-9]:([0-5][0-9]|60)(\.[0-9]+)?)"
                 "([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?$",
                 text);
}

bool is_date_time(std::string_view text) {
  return text.find_first_of("Tt ") == 10 && is_date(text.substr(0, 10)) && is_time(text.substr(11));
}

bool is_duration(std::string_view text) {
  return matches(R"(^-?P(?=.)([0-9]+Y)?([0-9]+M)?([0-9]+W)?([0-9]+D)?)"
                 R"((T(?=.)([0-9]+H)?([0-9]+M)?([0-9]+(\.[0-9]+)?S)?)?$)",
                 text);
}

bool is_hostname(std::string_view text) {
  return text.size() <= 254 && matches(R"(^((?!-)[\p{L}\p{M}\p{N}-]{1,63}(?<!-)(\.|$))+$)", text);
}

bool is_email(std::string_view text) {
  const std::size_t at = text.rfind('@');
  return at <= 64 && is_hostname(text.substr(at + 1)) &&
         matches(R"(^("[^"]+"|[^\s@".,:;<>()]+(\.[^\s@".,:;<>()]+)*)$)", text.substr(0, at));
}

bool is_uri(std::string_view text) {
  return matches("^[A-Za-z][A-Za-z0-9+.-]*:", text.substr(0, 100)) &&
         text.find_first_of(" \t\r\n<>\"") == std::string_view::npos;
}

bool is_uuid(std::string_view text) {
  return matches("^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$", text);
}

template <int Family>
bool is_address(std::string_view text) {
  in6_addr address{};
  return text.find('\0') == std::string_view::npos &&
         inet_pton(Family, std::string(text).c_str(), &address) == 1;
}

constexpr auto known_formats = std::to_array<Format>({
    {"date", "2027-01-31", is_date},
    {"time", "14:30:00Z", is_time},
    {"date-time", "2027-01-31T14:30:00Z", is_date_time},
    {"duration", "P3DT4H", is_duration},
    {"email", "ada@example.com", is_email},
    {"hostname", "example.com", is_hostname},
    {"ipv4", "192.0.2.1", is_address<AF_INET>},
    {"ipv6", "2001:db8::1", is_address<AF_INET6>},
    {"uri", "https://example.com/a", is_uri},
    {"uuid", "123e4567-e89b-12d3-a456-426614174000", is_uuid},
});

}  // namespace

std::strong_ordering compare_numbers(const Json& left, const Json& right) {
  const Decimal a = decimal(left);
  const Decimal b = decimal(right);
  if (a.sign != b.sign) {
    return a.sign <=> b.sign;
  }
  return a.sign < 0 ? magnitude(b) <=> magnitude(a) : magnitude(a) <=> magnitude(b);
}

bool is_integer(const Json& value) { return value.is_number() && decimal(value).exponent >= 0; }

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

bool is_divisor(const Json& value) {
  constexpr std::size_t most_digits = 18;  // Ten times a remainder then fits in 64 bits.
  const Decimal divisor = value.is_number() ? decimal(value) : Decimal();
  return divisor.sign > 0 && divisor.digits.size() <= most_digits;
}

bool is_multiple(const Json& number, const Json& divisor) {
  if (!is_divisor(divisor)) {
    return false;
  }
  const Decimal a = decimal(number);
  const Decimal b = decimal(divisor);
  if (a.sign == 0 || a.exponent < b.exponent) {
    return a.sign == 0;
  }
  // Zeros only add factors of 2 and 5, and the divisor has fewer than 64 of either.
  const std::string zeros(std::min<std::int64_t>(a.exponent - b.exponent, 64), '0');
  const std::uint64_t modulus = std::stoull(b.digits);
  std::uint64_t remainder = 0;
  for (const char digit : a.digits + zeros) {
    remainder = (remainder * 10 + (digit - '0')) % modulus;
  }
  return remainder == 0;
}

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

const Format* find_format(std::string_view name) {
  const auto* found = std::ranges::find(known_formats, name, &Format::name);
  return found == known_formats.end() ? nullptr : found;
}

}  // namespace perdure
