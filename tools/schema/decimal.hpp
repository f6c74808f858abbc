#pragma once

// Exact arithmetic on JSON numbers. In doubles, 19.99 is no multiple of 0.01, and 2^53 + 1 would
// pass a maximum of 2^53.

#include <compare>

#include "support/json.hpp"

namespace perdure {

// All but is_integer and is_divisor need their arguments to be numbers.
[[nodiscard]] std::strong_ordering compare_numbers(const Json& left, const Json& right);

[[nodiscard]] bool is_integer(const Json& value);

// Above zero, and with no more than 18 significant digits.
[[nodiscard]] bool is_divisor(const Json& value);

// False also if `divisor` is not one.
[[nodiscard]] bool is_multiple(const Json& number, const Json& divisor);

}  // namespace perdure
