#pragma once

#include <array>
#include <string_view>

namespace perdure::sim {

// The kind of a schedule, by the last digit of its seed. docs/simulation.md describes them.
inline constexpr std::array<std::string_view, 10> schedule_kinds = {
    "session", "session", "session", "session", "family",
    "family",  "family",  "family",  "service", "chat"};

[[nodiscard]] inline std::string_view kind_of_schedule(int seed) {
  return schedule_kinds.at(seed % schedule_kinds.size());
}

// Plays all that the seed determines: an agent, a time of trouble, and then a calm in which every
// session must get done. Returns only if every promise held.
void play_schedule(int seed);

}  // namespace perdure::sim
