// Reads [[steps]].

#include <algorithm>

#include <fmt/core.h>

#include "runtime/agent/sections.hpp"
#include "runtime/agent/table.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"

namespace perdure {
namespace {

// The name that SERVER__TOOL will have. Whether the server has that tool shows only when it runs.
std::optional<std::string> server_tool(const Table& table, const Step& step, const Agent& agent) {
  for (const McpServer& server : agent.servers) {
    const std::string prefix = mcp_prefix(server.name);
    if (!step.tool.starts_with(prefix) || step.tool == prefix) {
      continue;
    }
    std::string name = mcp_tool_name(server.name, step.tool.substr(prefix.size()));
    const auto is_it = [&](const std::string& tool) {
      return mcp_tool_name(server.name, tool) == name;
    };
    if (std::ranges::any_of(server.except, is_it) ||
        (!server.only.empty() && std::ranges::none_of(server.only, is_it))) {
      throw table.error("tool", fmt::format("step '{}' names '{}', which [mcp.{}] leaves out",
                                            step.id, step.tool, server.name));
    }
    if (const std::string tool = step.tool.substr(prefix.size()); is_switched_off(server, tool)) {
      throw table.error("tool", fmt::format("step '{}' names '{}', which {} switches off", step.id,
                                            step.tool, server.source));
    }
    return name;
  }
  return std::nullopt;
}

Step read_step(const Table& table, const Agent& agent) {
  table.allow(
      {"id", "goal", "needs", "tool", "arguments", "save_as", "sleep", "wait_for", "deadline"});
  Step step{.id = table.required_text("id"),
            .goal = table.text("goal"),
            .needs = table.texts("needs"),
            .tool = table.text("tool"),
            .save_as = table.text("save_as"),
            .from_file = true};
  const Json arguments = table.object("arguments");
  table.at_line("goal", [&] { check_template(step.goal); });
  table.at_line("arguments", [&] { check_templates(arguments); });
  if (const Refusal refusal =
          table.has("save_as") ? check_assignment({}, {{step.save_as, "0"}}) : Refusal()) {
    throw table.error("save_as", *refusal);
  }
  step.deadline = table.duration("deadline", 0);
  if (read_wait(table, agent, step)) {
    return step;
  }
  if (step.tool.empty()) {
    if (table.has("deadline")) {
      throw table.error("deadline",
                        "only a step with 'tool', 'sleep' or 'wait_for' has a deadline");
    }
    if (!agent.model || find_tool(agent, "complete_step") == nullptr || table.has("arguments")) {
      throw table.error("id", fmt::format("step '{}' needs a 'tool'; a step without one has no "
                                          "arguments, and takes a [model] with complete_step",
                                          step.id));
    }
    return step;
  }
  const Tool* tool = find_tool(agent, step.tool);
  if (const auto served = tool == nullptr ? server_tool(table, step, agent) : std::nullopt) {
    step.tool = *served;
  } else if (tool == nullptr || tool->kind == ToolKind::runtime) {
    throw table.error(
        "tool", fmt::format("step '{}' names '{}', which is neither under [tools] nor "
                            "under 'builtin', nor SERVER__TOOL for an MCP server{}",
                            step.id, step.tool,
                            tool == nullptr ? did_you_mean(step.tool, tool_names(agent)) : ""));
  }
  step.arguments = table.has("arguments") ? serialize(arguments) : "{}";
  return step;
}

}  // namespace

std::vector<Step> read_steps(const Table& root, const Agent& agent, const Variables& variables) {
  const std::vector<Table> tables = root.tables("steps");
  const std::vector<Step> steps =
      map_to_vector(tables, [&](const Table& table) { return read_step(table, agent); });
  std::string culprit;
  if (const Refusal refusal = check_steps({}, steps, &culprit)) {
    const auto at = std::ranges::find(steps.rbegin(), steps.rend(), culprit, &Step::id);
    throw at == steps.rend() ? root.error("steps", *refusal)
                             : tables[steps.rend() - at - 1].error("needs", *refusal);
  }
  check_data_flow(tables, steps, agent, variables);
  return steps;
}

}  // namespace perdure
