#pragma once

// What a server has answered, made fit for the log. These do no I/O, and remove secrets.

#include "support/json.hpp"
#include "support/secrets.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// String by string, so that it stays JSON.
[[nodiscard]] Json redacted(const Secrets& secrets, const Json& value);

// The result of `tools/call` as text and images, with a note in the place of anything else.
[[nodiscard]] ToolResult mcp_result(const Secrets& secrets, const Tool& tool, const Json& result);

}  // namespace perdure
