#pragma once

// What a session had after past turns. A turn that has not finished is bad input.

#include <string>

#include "checkpoints/reader.hpp"
#include "support/json.hpp"

namespace perdure {

// How the plan, the variables and the files after turn `to` differ from those after turn `from`.
[[nodiscard]] Json diff_turns(const Log& log, int from, int to);

// A file of the workspace as it was after a turn. Its `text` is null if it is absent, large or
// binary.
[[nodiscard]] Json file_at_turn(const Log& log, int turn, const std::string& path);

}  // namespace perdure
