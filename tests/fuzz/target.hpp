#pragma once

#include <functional>
#include <string_view>

#include "support/error.hpp"

namespace perdure {

// Each target defines this. A property that does not hold fails a PERDURE_CHECK, and an exception
// that comes out is a finding too.
void fuzz(std::string_view input);

// Whether `work` throws an Error of this kind. Any other comes out.
[[nodiscard]] inline bool is_refused(Error::Kind kind, const std::function<void()>& work) {
  try {
    work();
    return false;
  } catch (const Error& error) {
    if (error.kind() != kind) {
      throw;
    }
    return true;
  }
}

}  // namespace perdure
