#pragma once

// The names that a model sees for a server's tools, as pure functions.

#include <string>
#include <string_view>

namespace perdure {

// "SERVER__", with `_` for each character that providers refuse in a tool's name.
[[nodiscard]] std::string mcp_prefix(std::string_view server);

// What the model calls a server's tool: SERVER__TOOL if every provider takes that, and otherwise a
// likeness that ends in a hash. It depends on no other tool, so a call that waits for approval
// cannot come to mean another when the server's list changes.
[[nodiscard]] std::string mcp_tool_name(std::string_view server, std::string_view tool);

}  // namespace perdure
