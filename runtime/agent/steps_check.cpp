// The mistakes in [[steps]] that can be found before anything runs: a name that nothing gives in
// time, and arguments that cannot fit their tool.

#include <algorithm>
#include <bitset>
#include <functional>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "runtime/agent/table.hpp"
#include "state/definition/template.hpp"
#include "state/definition/waits.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

using StepSet = std::bitset<max_open_steps>;

struct Workflow {
  const std::vector<Table>& tables;
  const std::vector<Step>& steps;
  const Agent& agent;
  const Variables& variables;
  std::vector<StepSet> earlier;  // For each step, those that are sure to be done before it.
};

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

// Whether an earlier step saves the variable of `path`. Refuses one that could do so at any time.
bool saved_earlier(const Workflow& flow, std::size_t index, const std::string& path,
                   std::string_view key) {
  const Variable* given = variable_of(path, flow.variables);
  bool saved = false;
  for (std::size_t other = 0; other < flow.steps.size(); ++other) {
    const std::string& name = flow.steps[other].save_as;
    const bool is_it =
        key == "save_as"
            ? name == path
            : starts_at(path, name) && (given == nullptr || given->name.size() <= name.size());
    if (other == index || !is_it || flow.earlier[other][index]) {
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

// Whether the path leads into what the step itself gives the template under `key`.
bool is_own_value(const Step& step, const std::string& path, std::string_view key) {
  if (step.for_each.empty()) {
    return key == "undo" && (starts_at(path, "result") || starts_at(path, step.save_as));
  }
  return (key == "undo" && starts_at(path, "result")) ||
         (starts_at(path, "item") && key != "goal" && key != "for_each");
}

// Refuses a path that nothing can fill. Returns whether its value is known already.
bool check_use(const Workflow& flow, std::size_t index, const std::string& path,
               std::string_view key) {
  const Step& step = flow.steps[index];
  if (is_own_value(step, path, key) || saved_earlier(flow, index, path, key)) {
    return false;
  }
  const bool is_given = variable_of(path, flow.variables) != nullptr;
  if (!is_given && starts_at(path, "item")) {
    throw flow.tables[index].error(
        key, fmt::format("{{{{{}}}}} cannot be filled: only the arguments, the condition and the "
                         "undo of a step with 'for_each' have an item",
                         path));
  }
  // A condition may be there just because the value can lack a part, or be unfit.
  if (is_given && step.when && key != "when") {
    return false;
  }
  // The model may set any variable as it completes a step.
  for (std::size_t other = 0; other < flow.steps.size(); ++other) {
    if (flow.earlier[index][other] && flow.steps[other].tool.empty()) {
      return false;
    }
  }
  return check_path(flow.tables[index], key, path, flow.variables);
}

using IsKnown = std::function<bool(const std::string& path)>;

// What can be asked of `written` before the run has filled in the values that are not known yet.
Json relaxed(const Json& schema, const Json& written, const IsKnown& is_known) {
  if (std::ranges::all_of(argument_placeholders(serialize(written)), is_known)) {
    return schema;
  }
  Json::Object kept;
  for (const Json::Member& keyword : schema.members()) {
    if (!written.is_string() &&
        is_among(keyword.key, {"type", "required", "$defs", "definitions"})) {
      kept.push_back(keyword);
    }
  }
  if (schema["additionalProperties"] == Json(false) && schema["patternProperties"].is_null()) {
    kept.push_back({"additionalProperties", false});
  }
  Json::Object properties;
  for (const auto& [name, inner] : schema["properties"].members()) {
    properties.push_back({name, relaxed(inner, written[name], is_known)});
  }
  kept.push_back({"properties", std::move(properties)});
  return kept;
}

void check_call(const Workflow& flow, std::size_t index, std::string_view key,
                const std::string& tool_name, const std::string& written) {
  const IsKnown is_known = [&](const std::string& path) {
    return check_use(flow, index, path, key);
  };
  for (const std::string& path : argument_placeholders(written)) {
    is_known(path);
  }
  const Tool* tool = find_tool(flow.agent, tool_name);
  if (is_wait_tool(tool)) {
    tool = nullptr;  // A step can give a time as text, which its schema does not offer a model.
  }
  if (tool == nullptr) {
    return;  // A server lists its tools only when the session runs.
  }
  const Json schema =
      relaxed(parse_stored_json(tool->parameters), parse_stored_json(written), is_known);
  const Json arguments = parse_stored_json(expand_arguments(written, *tool, flow.variables).text);
  flow.tables[index].throw_if_refused(
      key, validate(schema, arguments),
      fmt::format("step '{}' does not fit {}: ", flow.steps[index].id, tool->name));
}

void check_step(const Workflow& flow, std::size_t index) {
  const Step& step = flow.steps[index];
  if (!step.save_as.empty()) {
    saved_earlier(flow, index, step.save_as, "save_as");
  }
  const auto check_uses = [&](std::string_view key, const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      check_use(flow, index, path, key);
    }
  };
  check_uses("goal", placeholders(step.goal));
  check_uses("for_each", argument_placeholders(step.for_each));
  check_uses("when", argument_placeholders(step.when ? step.when->value : ""));
  check_call(flow, index, "arguments", step.tool, step.arguments);
  check_call(flow, index, "undo", step.undo.tool, step.undo.arguments);
}

}  // namespace

void check_data_flow(const std::vector<Table>& tables, const std::vector<Step>& steps,
                     const Agent& agent, const Variables& variables) {
  Workflow flow{tables, steps, agent, variables, std::vector<StepSet>(steps.size())};
  for (std::size_t index = 0; index < steps.size(); ++index) {
    find_earlier(flow, index);
  }
  for (std::size_t index = 0; index < steps.size(); ++index) {
    check_step(flow, index);
  }
}

}  // namespace perdure
