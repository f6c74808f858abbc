#pragma once

// What an agent makes of a server's tools: their names, schemas and rules. Listing runs on the
// event loop's thread, and its failure is a value. The other functions are pure.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/json.hpp"
#include "support/secrets.hpp"
#include "tools/mcp/connection.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// "SERVER__", with `_` for each character that providers refuse in a tool's name.
[[nodiscard]] std::string mcp_prefix(std::string_view server);

// Whether the file of another client keeps this tool from its model.
[[nodiscard]] bool is_switched_off(const McpServer& server, const std::string& tool);

// What the model calls a server's tool: SERVER__TOOL if every provider takes that, and otherwise a
// likeness that ends in a hash. It depends on no other tool, so a call that waits for approval
// cannot come to mean another when the server's list changes.
[[nodiscard]] std::string mcp_tool_name(std::string_view server, std::string_view tool);

// A tool that was listed under another entry for its server, for its open calls until the next
// listing. Nothing if it is no longer offered.
[[nodiscard]] std::optional<Tool> under_new_rules(const McpServer& server, Tool tool);

// The same for a tool from a bundle that nobody trusts. Only its name and parameters are kept.
[[nodiscard]] std::optional<Tool> without_trust(const McpServer& server, const Tool& tool);

// Asks for every page of the server's tools, and takes its instructions. A failure holds no secret.
[[nodiscard]] Handle list_mcp_tools(std::shared_ptr<McpConnection> connection,
                                    std::function<void(Listing)> done);

}  // namespace perdure
