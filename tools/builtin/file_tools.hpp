#pragma once

#include <string_view>

#include "support/json.hpp"
#include "tools/site.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Runs one of the builtin tools other than shell, to its end, on any thread. A refusal is a
// `failed` result.
[[nodiscard]] ToolResult run_file_tool(const ToolSite& site, std::string_view name,
                                       const Json& arguments);

}  // namespace perdure
