#pragma once

// Over HTTP, a modern server has a call's name repeated in a header, and the arguments that its
// schema marks with `x-mcp-header`.

#include <string>
#include <vector>

#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {

// The protocol has a client leave out a tool whose marks break its rules.
[[nodiscard]] Refusal check_header_marks(const Json& schema);

[[nodiscard]] std::vector<Header> call_headers(const std::string& tool, const Json& schema,
                                               const Json& arguments);

}  // namespace perdure
