#pragma once

// From what a server lists to the tools of an agent. These do no I/O.

#include <optional>
#include <vector>

#include "support/json.hpp"
#include "support/secrets.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// What the agent file makes of the tools that a server has `listed`, in whatever order.
// `mirrors_parameters` says whether the rules for `x-mcp-header` bind.
[[nodiscard]] Listing catalog_of(const McpServer& server, const std::vector<Json>& listed,
                                 bool mirrors_parameters, const Secrets& secrets);

// A tool that was listed under another entry for its server, for its open calls until the next
// listing. Nothing if it is no longer offered.
[[nodiscard]] std::optional<Tool> under_new_rules(const McpServer& server, Tool tool);

// The same for a tool from a bundle that nobody trusts. Only its name and parameters are kept.
[[nodiscard]] std::optional<Tool> without_trust(const McpServer& server, const Tool& tool);

}  // namespace perdure
