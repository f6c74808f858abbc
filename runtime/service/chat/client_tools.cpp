#include "runtime/service/chat/client_tools.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "runtime/models/protocols/wire.hpp"
#include "support/hash.hpp"
#include "tools/mcp/catalog.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_kept_name = 50;  // Providers take 64 characters in all.

// An MCP server lists its tools later, so all names with its prefix count as the agent's.
bool is_free_name(const Agent& own, const std::string& name) {
  const auto is_servers = [&](const McpServer& server) {
    return name.starts_with(mcp_prefix(server.name));
  };
  return is_plain_name(name) && std::ranges::count(own.tools, name, &Tool::name) == 0 &&
         std::ranges::none_of(own.servers, is_servers);
}

}  // namespace

void name_client_tools(const Agent& own, std::vector<Tool>& tools, std::vector<Line>& lines) {
  std::map<std::string, std::string> renamed;
  for (Tool& tool : tools) {
    if (!is_free_name(own, tool.name)) {
      tool.remote_name = std::exchange(
          tool.name, fmt::format("client_{}_{}", wire_name(tool.name).substr(0, longest_kept_name),
                                 digest(tool.name).substr(0, 6)));
      renamed[tool.remote_name] = tool.name;
    }
  }
  for (Line& line : lines) {
    if (auto* reply = std::get_if<ModelReplied>(&line)) {
      for (ProposedCall& call : reply->calls) {
        if (const auto found = renamed.find(call.tool); found != renamed.end()) {
          call.tool = found->second;
        }
      }
    }
  }
}

const std::string& name_for_client(const Tool& tool) {
  return tool.remote_name.empty() ? tool.name : tool.remote_name;
}

bool awaits_client(const Session& session, const Call& call) {
  return awaits_answer(call) && !is_elicited(call) &&
         find_tool(session.config.agent, call.tool)->from_caller;
}

}  // namespace perdure
