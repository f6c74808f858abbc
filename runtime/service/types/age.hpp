#pragma once

// Lengths of time as users write them.

#include <string_view>

#include "support/time.hpp"

namespace perdure {

// Throws bad input unless it is a number and a unit, such as "90s" or "30d".
[[nodiscard]] Milliseconds age_in(std::string_view text);

}  // namespace perdure
