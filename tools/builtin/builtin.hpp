#pragma once

#include <vector>

#include "state/agent.hpp"

namespace perdure {

// The tools that `builtin` can name, with their default effect, key, approval and timeout.
[[nodiscard]] const std::vector<Tool>& builtin_tools();

}  // namespace perdure
