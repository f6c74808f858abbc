#pragma once

// The version of this build.

namespace perdure {

// Such as "1.2.3". A function, so that a new version compiles one file again.
[[nodiscard]] const char* version();

}  // namespace perdure
