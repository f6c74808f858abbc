#pragma once

// The keywords that judge a value without looking inside it: its type, bounds and format. Refusals
// name the value by `path`. The functions are pure, so any thread may call them.

#include <compare>
#include <cstddef>
#include <string>
#include <string_view>

#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

// All but is_integer and is_divisor need their arguments to be numbers.
[[nodiscard]] std::strong_ordering compare_numbers(const Json& left, const Json& right);

[[nodiscard]] bool is_integer(const Json& value);

// By the names of the `type` keyword.
[[nodiscard]] std::string_view type_of(const Json& value);

// Above zero, and with no more than 18 significant digits.
[[nodiscard]] bool is_divisor(const Json& value);

// False also if `divisor` is not one.
[[nodiscard]] bool is_multiple(const Json& number, const Json& divisor);

[[nodiscard]] Refusal check_type(const Json& schema, const Json& value, const std::string& path);

// `value` is a number.
[[nodiscard]] Refusal check_number(const Json& schema, const Json& value, const std::string& path);

// `measure` is what follows "min" and "max" in the keywords; `unit` is what `size` counts.
[[nodiscard]] Refusal check_size(const Json& schema, const std::string& path,
                                 const std::string& measure, std::size_t size,
                                 std::string_view unit);

struct Format {
  std::string_view name;
  std::string_view example;
  bool (*fits)(std::string_view text);  // Takes bounded time, and is safe on any thread.
};

// Null for a format that is only passed to the model.
[[nodiscard]] const Format* find_format(std::string_view name);

}  // namespace perdure
