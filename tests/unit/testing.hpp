#pragma once

#include <string>

#if PERDURE_CATCH_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include "scratch.hpp"
#include "support/error.hpp"

namespace perdure {

// Matches a string that holds `part`, under one name for Catch2 2 and 3.
inline auto says(const std::string& part) {
#if PERDURE_CATCH_VERSION >= 3
  return Catch::Matchers::ContainsSubstring(part);
#else
  return Catch::Matchers::Contains(part);
#endif
}

}  // namespace perdure
