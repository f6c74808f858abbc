#pragma once

// Lengths of time as people write them. Any thread may use these.

#include <optional>
#include <string>
#include <string_view>

#include "support/json.hpp"
#include "support/time.hpp"

namespace perdure {

inline constexpr Milliseconds longest_duration = Milliseconds{3650} * 86'400'000;

// Completes "must be ...".
inline constexpr std::string_view duration_form =
    "a number of seconds or a text such as \"500ms\", \"90s\", \"10m\", \"1h30m\", \"3d\" or "
    "\"2w\", up to 3650 days";

// Nothing unless it has that form. A day is 24 hours.
[[nodiscard]] std::optional<Milliseconds> parse_duration(std::string_view text);
[[nodiscard]] std::optional<Milliseconds> duration_in(const Json& value);

// "3d", "1h30m": what parse_duration() reads.
[[nodiscard]] std::string spell_duration(Milliseconds length);

}  // namespace perdure
