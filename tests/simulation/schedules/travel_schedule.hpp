#pragma once

// A schedule of sessions that people run in the foreground, fork, and move between two machines.

#include <cstddef>

#include "dice.hpp"
#include "simulation.hpp"

namespace perdure::sim {

// If it `pays`, the model keeps repeating its calls, and there are more forks.
void play_travels(const Dice& dice, const Setting& setting, bool pays, std::size_t steps);

}  // namespace perdure::sim
