#pragma once

// A pure check of a tool's declaration.

#include "state/tool.hpp"
#include "support/error.hpp"

namespace perdure {

// Refuses a `key` that names no parameter of the tool: a misspelt one would make all calls look
// alike.
[[nodiscard]] Refusal check_key(const Tool& tool);

}  // namespace perdure
