#include "tools/schema/decimal.hpp"

#include <algorithm>
#include <tuple>

namespace perdure {
namespace {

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

}  // namespace perdure
