#pragma once

// A pure function, which takes whatever a server has sent.

#include "support/json.hpp"

namespace perdure {

// A server's schema of an object, without what check_schema refuses, such as a remote $ref or a
// pattern in another dialect. What is left allows more, and the server checks the rest itself.
[[nodiscard]] Json usable_parameters(const Json& schema);

}  // namespace perdure
