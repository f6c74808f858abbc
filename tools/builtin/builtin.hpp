#pragma once

// The definitions of the built-in tools. They never change, so any thread may read them.

#include <vector>

#include "state/agent.hpp"

namespace perdure {

// The tools that `builtin` can name, with their default effect, key, approval and timeout.
[[nodiscard]] const std::vector<Tool>& builtin_tools();

}  // namespace perdure
