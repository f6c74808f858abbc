#pragma once

#include <array>
#include <string_view>

namespace perdure::sim {

// docs/internals/simulation.md describes the kinds of schedule. Of each 60 seeds, the first 50 have
// one of the first ten here, by their last digit.
inline constexpr std::array<std::string_view, 12> schedule_kinds = {
    "session", "session", "session", "session", "family",   "family",
    "family",  "family",  "service", "chat",    "workflow", "served-workflow"};

[[nodiscard]] inline std::string_view kind_of_schedule(int seed) {
  return schedule_kinds.at(seed % 60 < 50 ? seed % 10 : 10 + (seed % 2));
}

// Plays all that the seed determines: an agent, a time of trouble, and then a calm in which every
// session must get done. Returns only if every promise held.
void play_schedule(int seed);

}  // namespace perdure::sim
