#pragma once

#include <string>

#include "support/os/files.hpp"

namespace perdure {

// Draws on standard error, if that is a terminal, and clears its line when the work is complete.
[[nodiscard]] OnProgress progress_bar(std::string title);

}  // namespace perdure
