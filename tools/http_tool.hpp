#pragma once

// What an HTTP tool is sent, and what its response means.

#include "support/net/http.hpp"
#include "support/secrets.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Throws a `bad_input` Error if a header needs a secret that the tool does not have.
[[nodiscard]] HttpRequest http_request(const Secrets& secrets, const Tool& tool,
                                       const Invocation& invocation);

[[nodiscard]] ToolResult http_result(const Secrets& secrets, const HttpResponse& response);

}  // namespace perdure
