// Reads [[steps]].

#include <algorithm>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "runtime/agent/table.hpp"
#include "state/definition/template.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"

namespace perdure {
namespace {

// The name that SERVER__TOOL will have. Whether the server has that tool shows only when it runs.
std::optional<std::string> server_tool(const Table& table, const std::string& id,
                                       const std::string& written, const Agent& agent) {
  for (const McpServer& server : agent.servers) {
    const std::string prefix = mcp_prefix(server.name);
    if (!written.starts_with(prefix) || written == prefix) {
      continue;
    }
    std::string name = mcp_tool_name(server.name, written.substr(prefix.size()));
    const auto is_it = [&](const std::string& tool) {
      return mcp_tool_name(server.name, tool) == name;
    };
    if (std::ranges::any_of(server.except, is_it) ||
        (!server.only.empty() && std::ranges::none_of(server.only, is_it))) {
      throw table.error("tool", fmt::format("step '{}' names '{}', which [mcp.{}] leaves out", id,
                                            written, server.name));
    }
    if (const std::string tool = written.substr(prefix.size()); is_switched_off(server, tool)) {
      throw table.error("tool", fmt::format("step '{}' names '{}', which {} switches off", id,
                                            written, server.source));
    }
    return name;
  }
  return std::nullopt;
}

// The tool that a step or its undo names.
std::string read_tool(const Table& table, const std::string& id, const Agent& agent,
                      bool has_any_function) {
  std::string name = table.required_text("tool");
  const Tool* tool = find_tool(agent, name);
  if (const auto served = tool == nullptr ? server_tool(table, id, name, agent) : std::nullopt) {
    return *served;
  }
  if (tool == nullptr ? !has_any_function : tool->kind == ToolKind::runtime) {
    throw table.error(
        "tool",
        fmt::format("step '{}' names '{}', which is neither under [tools] nor under "
                    "'builtin', nor SERVER__TOOL for an MCP server, nor one of the "
                    "'functions' of a program that runs it{}",
                    id, name, tool == nullptr ? did_you_mean(name, tool_names(agent)) : ""));
  }
  return name;
}

std::string read_arguments(const Table& table) {
  const Json arguments = table.object("arguments");
  table.at_line("arguments", [&] { check_templates(arguments); });
  return table.has("arguments") ? serialize(arguments) : "{}";
}

void read_list(const Table& table, Step& step) {
  constexpr int most_at_once = 1000;
  step.at_once = table.integer("at_once", 1, 1);
  if (step.at_once > most_at_once) {
    throw table.error("at_once", fmt::format("'at_once' is at most {}", most_at_once));
  }
  if (!table.has("for_each")) {
    if (table.has("at_once")) {
      throw table.error("at_once", "'at_once' needs 'for_each'");
    }
    return;
  }
  const Json& list = table.value("for_each");
  table.at_line("for_each", [&] { check_templates(list); });
  if (!list.is_array() && placeholders(list.text()).empty()) {
    throw table.error("for_each",
                      "'for_each' is a list, or one placeholder such as \"{{invoices}}\"");
  }
  step.for_each = serialize(list);
}

Retry read_retry(const Table& table) {
  constexpr int usual_attempts = 3;
  constexpr Milliseconds usual_delay = 1000;
  if (!table.exists()) {
    return {};
  }
  table.allow({"attempts", "delay"});
  return {table.integer("attempts", 1, usual_attempts), table.duration("delay", usual_delay)};
}

// A step without a tool is the model's, and makes no call that these keys could be about.
void check_goal_step(const Table& table, const Step& step, const Agent& agent) {
  if (!agent.model || find_tool(agent, "complete_step") == nullptr || table.has("arguments")) {
    throw table.error("id", fmt::format("step '{}' needs a 'tool'; a step without one has no "
                                        "arguments, and takes a [model] with complete_step",
                                        step.id));
  }
  for (const char* key : {"deadline", "for_each", "at_once", "retry", "undo", "on_failure"}) {
    if (table.has(key)) {
      throw table.error(key, fmt::format("only a step with 'tool', 'sleep' or 'wait_for' has '{}'. "
                                         "To have a model do it, make the tool a subagent",
                                         key));
    }
  }
}

Step read_step(const Table& table, const Agent& agent, bool has_any_function) {
  table.allow({"id", "goal", "needs", "tool", "arguments", "save_as", "sleep", "wait_for",
               "deadline", "when", "for_each", "at_once", "retry", "undo", "on_failure"});
  Step step{.id = table.required_text("id"),
            .goal = table.text("goal"),
            .needs = table.texts("needs"),
            .tool = table.text("tool"),
            .save_as = table.text("save_as"),
            .from_file = true};
  table.at_line("goal", [&] { check_template(step.goal); });
  if (const Refusal refusal =
          table.has("save_as") ? check_assignment({}, {{step.save_as, "0"}}) : Refusal()) {
    throw table.error("save_as", *refusal);
  }
  if (table.has("when")) {
    step.when = read_condition(table, "when");
  }
  if (!read_wait(table, agent, step)) {
    if (step.tool.empty()) {
      check_goal_step(table, step, agent);
      return step;
    }
    step.arguments = read_arguments(table);
    step.tool = read_tool(table, step.id, agent, has_any_function);
  }
  step.deadline = table.duration("deadline", 0);
  read_list(table, step);
  step.retry = read_retry(table.table("retry"));
  if (const Table undo = table.table("undo"); undo.exists()) {
    undo.allow({"tool", "arguments"});
    step.undo = {read_tool(undo, step.id, agent, has_any_function), read_arguments(undo)};
  }
  step.on_failure = table.choice("on_failure", {"wait", "skip", "undo"}, OnFailure::wait);
  return step;
}

}  // namespace

std::vector<Step> read_steps(const Table& root, const Agent& agent, const Variables& variables,
                             bool has_any_function) {
  const std::vector<Table> tables = root.tables("steps");
  const std::vector<Step> steps = map_to_vector(
      tables, [&](const Table& table) { return read_step(table, agent, has_any_function); });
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
