#pragma once

#include <string_view>

namespace perdure {

// Each target defines this. A property that does not hold fails a PERDURE_CHECK, and an exception
// that comes out is a finding too.
void fuzz(std::string_view input);

}  // namespace perdure
