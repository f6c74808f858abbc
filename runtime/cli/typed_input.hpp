#pragma once

#include "runtime/cli/commands.hpp"

namespace perdure {

// The input that the options stand for, with its images read, and standard input for a message of
// "-". Throws bad input.
[[nodiscard]] Input input_of(const Options& options);

}  // namespace perdure
