#include "runtime/loop/listings.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "support/text.hpp"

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

// The command is named here, since every front end has only that way to give a login.
std::string with_login_advice(const Session& session, const std::string& server,
                              const std::string& problem) {
  const std::string& file = session.config.agent.source;
  return fmt::format("{}; run `perdure mcp login {} {}` on the machine that runs the agent",
                     problem, file.empty() ? "AGENT" : shell_quote(file), shell_quote(server));
}

Event event_after(const Session& session, const std::string& server, Listing listing) {
  const auto failure = [&](const std::string& why) {
    return Stopped{.status = Status::failed,
                   .reason = fmt::format("MCP server {}: {}", server, why)};
  };
  if (!listing.failure.empty()) {
    return failure(listing.needs_login ? with_login_advice(session, server, listing.failure)
                                       : listing.failure);
  }
  std::vector<Tool> known;
  std::ranges::copy_if(session.config.agent.tools, std::back_inserter(known),
                       [&](const Tool& tool) { return tool.server == server; });
  const std::size_t others = session.config.agent.tools.size() - known.size();
  const std::vector<ServerInstructions>& all = session.config.instructions;
  const auto given = std::ranges::find(all, server, &ServerInstructions::server);
  if (known == listing.tools && listing.instructions == (given == all.end() ? "" : given->text)) {
    return ToolsListed{server};
  }
  if (others + listing.tools.size() > max_agent_tools && session.config.agent.model) {
    return failure(fmt::format(
        "its {} tools make more than the {} that an agent can have; choose some with `only`",
        listing.tools.size(), max_agent_tools));
  }
  Event listed =
      ToolsListed{server, true, std::move(listing.tools), std::move(listing.instructions)};
  const Refusal refusal = validate_event(session, listed);
  return refusal ? failure(*refusal) : listed;
}

}  // namespace perdure
