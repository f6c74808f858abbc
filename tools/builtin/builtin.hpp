#pragma once

// The built-in tools: their definitions, which never change, and the file tools themselves, which
// block. Any thread may use both.

#include <string_view>
#include <vector>

#include "state/definition/agent.hpp"
#include "support/json.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// The tools that `builtin` can name, with their default effect, key, approval and timeout.
[[nodiscard]] const std::vector<Tool>& builtin_tools();

// Runs one of the builtin tools other than shell, to its end, on any thread. A refusal is a
// `failed` result.
[[nodiscard]] ToolResult run_file_tool(const ToolSite& site, std::string_view name,
                                       const Json& arguments);

}  // namespace perdure
