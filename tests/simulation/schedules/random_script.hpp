#pragma once

#include <cstddef>

#include "dice.hpp"
#include "world/script.hpp"

namespace perdure::sim {

// A model that says anything, tools that end in any way, and a mishap at so many in a hundred
// boundaries. `dice` must outlive it.
[[nodiscard]] Script troubled_script(Dice& dice, std::size_t mishap_chance);

// The same, but the model seldom fails, and keeps making the same few calls.
[[nodiscard]] Script paying_script(Dice& dice, std::size_t mishap_chance);

// Nothing goes wrong, and the model completes its steps and answers.
[[nodiscard]] Script calm_script();

}  // namespace perdure::sim
