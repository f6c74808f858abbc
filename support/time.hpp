#pragma once

// Moments and lengths of time. Any thread may use these. The wall clock can be set back.

#include <cstdint>
#include <string>

namespace perdure {

// A length of time; for a moment, the time since 1970.
using Milliseconds = std::int64_t;

[[nodiscard]] Milliseconds wall_clock();

// "2026-12-31T11:39:51Z"
[[nodiscard]] std::string format_time(Milliseconds moment);

// "120 s", "0.25 s"
[[nodiscard]] std::string format_duration(Milliseconds length);

}  // namespace perdure
