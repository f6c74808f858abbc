#pragma once

// Makes the result of `tools/call` one of ours, with secrets taken out. The functions are pure.

#include "support/json.hpp"
#include "support/secrets.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// String by string, so that it stays JSON.
[[nodiscard]] Json redacted(const Secrets& secrets, const Json& value);

// Text and images, with a note in the place of anything else.
[[nodiscard]] ToolResult mcp_result(const Secrets& secrets, const Tool& tool, const Json& result);

}  // namespace perdure
