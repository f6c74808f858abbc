#include "runtime/loop/listings.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace perdure {

std::vector<Action> listings_due(const Session& session) {
  std::vector<Action> actions;
  for (const McpServer& server : session.config.agent.servers) {
    if (std::ranges::count(session.config.listed, server.name) == 0) {
      actions.emplace_back(ListTools{server.name});
    }
  }
  return actions;
}

Event event_after(const Session& session, const std::string& server, Listing listing) {
  const auto failure = [&](const std::string& why) {
    return Stopped{.status = Status::failed,
                   .reason = fmt::format("MCP server {}: {}", server, why)};
  };
  if (!listing.failure.empty()) {
    return failure(listing.failure);
  }
  std::vector<Tool> known = session.config.agent.tools;
  const std::size_t others =
      std::erase_if(known, [&](const Tool& tool) { return tool.server != server; });
  if (known == listing.tools) {
    return ToolsListed{server};
  }
  if (session.config.agent.model && others + listing.tools.size() > max_tools) {
    return failure(fmt::format(
        "its {} tools make more than the {} that a model takes; choose some with `only`",
        listing.tools.size(), max_tools));
  }
  Event listed = ToolsListed{server, true, std::move(listing.tools)};
  const Refusal refusal = validate_event(session, listed);
  return refusal ? failure(*refusal) : listed;
}

}  // namespace perdure
