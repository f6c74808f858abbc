#pragma once

// Diagnostics on standard error, from any thread. PERDURE_LOG sets the level: debug, warn (the
// default) or off.

#include <string_view>

namespace perdure {

// Callers pass no secret; control characters are made harmless here.
void log_debug(std::string_view message);
void log_warning(std::string_view message);

}  // namespace perdure
