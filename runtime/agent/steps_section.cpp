// [[steps]], and the mistakes in them that can be found before anything runs.

#include <algorithm>
#include <bitset>

#include <fmt/core.h>

#include "runtime/agent/sections.hpp"
#include "runtime/agent/table.hpp"
#include "state/definition/template.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

using StepSet = std::bitset<max_open_steps>;

struct Workflow {
  std::vector<Table> tables;
  std::vector<Step> steps;
  std::vector<StepSet> earlier;  // For each step, those that are sure to be done before it.
};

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

void check_templates(const Json& value) {
  check_template(value.text());
  std::ranges::for_each(value.items(), check_templates);
  std::ranges::for_each(value.members(), check_templates, &Json::Member::value);
}

Step read_step(const Table& table, const Agent& agent) {
  table.allow({"id", "goal", "needs", "tool", "arguments", "save_as"});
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
  if (step.tool.empty()) {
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

void find_earlier(Workflow& flow, std::size_t index) {
  if (flow.earlier[index].any()) {
    return;
  }
  for (const std::string& need : flow.steps[index].needs) {
    const std::size_t other = std::ranges::find(flow.steps, need, &Step::id) - flow.steps.begin();
    find_earlier(flow, other);
    flow.earlier[index] |= flow.earlier[other];
    flow.earlier[index].set(other);
  }
}

// Whether an earlier step saves `name`. Refuses a step that could save it at any time.
bool saved_earlier(const Workflow& flow, std::size_t index, const std::string& name,
                   std::string_view key) {
  bool saved = false;
  for (std::size_t other = 0; other < flow.steps.size(); ++other) {
    if (other == index || flow.steps[other].save_as != name || flow.earlier[other][index]) {
      continue;
    }
    if (!flow.earlier[index][other]) {
      throw flow.tables[index].error(
          key,
          fmt::format("step '{}' {} the variable '{}', which step '{}' saves, and they may run "
                      "in either order; make one need the other",
                      flow.steps[index].id, key == "save_as" ? "saves" : "uses", name,
                      flow.steps[other].id));
    }
    saved = true;
  }
  return saved;
}

// Returns whether all of `names` already have their final values. Null stands for one to come.
bool check_variables(const Workflow& flow, std::size_t index, const std::vector<std::string>& names,
                     std::string_view key, const Variables& variables) {
  // The model may set any variable as it completes a step.
  bool after_model = false;
  for (std::size_t other = 0; other < flow.steps.size(); ++other) {
    after_model = after_model || (flow.earlier[index][other] && flow.steps[other].tool.empty());
  }
  bool final = true;
  for (const std::string& name : names) {
    const Variable* given = find_variable(variables, name);
    if (saved_earlier(flow, index, name, key) || after_model ||
        (given != nullptr && given->value == "null")) {
      final = false;
    } else if (given == nullptr) {
      throw missing_variable(flow.tables[index], key, name, variables);
    }
  }
  return final;
}

void check_data_flow(const Workflow& flow, std::size_t index, const Agent& agent,
                     const Variables& variables) {
  const Step& step = flow.steps[index];
  if (!step.save_as.empty()) {
    saved_earlier(flow, index, step.save_as, "save_as");
  }
  check_variables(flow, index, placeholders(step.goal), "goal", variables);
  if (check_variables(flow, index, argument_placeholders(step.arguments), "arguments", variables) &&
      find_tool(agent, step.tool) != nullptr) {
    const Tool& tool = *find_tool(agent, step.tool);
    const Json arguments = parse_stored_json(expand_arguments(step.arguments, tool, variables));
    if (const Refusal refusal = validate(parse_stored_json(tool.parameters), arguments)) {
      throw flow.tables[index].error(
          "arguments", fmt::format("step '{}' does not fit {}: {}", step.id, tool.name, *refusal));
    }
  }
}

}  // namespace

std::vector<Step> read_steps(const Table& root, const Agent& agent, const Variables& variables) {
  Workflow flow{.tables = root.tables("steps")};
  for (const Table& table : flow.tables) {
    flow.steps.push_back(read_step(table, agent));
  }
  std::string culprit;
  if (const Refusal refusal = check_steps({}, flow.steps, &culprit)) {
    const auto at = std::ranges::find(flow.steps.rbegin(), flow.steps.rend(), culprit, &Step::id);
    throw at == flow.steps.rend()
        ? root.error("steps", *refusal)
        : flow.tables[flow.steps.rend() - at - 1].error("needs", *refusal);
  }
  flow.earlier.resize(flow.steps.size());
  for (std::size_t index = 0; index < flow.steps.size(); ++index) {
    find_earlier(flow, index);
  }
  for (std::size_t index = 0; index < flow.steps.size(); ++index) {
    check_data_flow(flow, index, agent, variables);
  }
  return flow.steps;
}

}  // namespace perdure
