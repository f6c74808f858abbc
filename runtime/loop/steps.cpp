#include "runtime/loop/steps.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/loop/calls.hpp"
#include "state/template.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Decision call_step(const Session& session, const Step& step) {
  const Call call{.id = next_call_id(session), .step = step.id};
  const Tool* tool = find_tool(session.agent, step.tool);
  Decision decision{{StepCalled{
      step.id, call.id,
      tool == nullptr ? "{}" : expand_arguments(step.arguments, *tool, session.variables)}}};
  if (const auto name = lacking_variable(step, session.variables)) {
    const std::string why =
        fmt::format("the variable '{0}' has no value; resume with --var {0}=VALUE", *name);
    decision.events.push_back(finish(session, call, Outcome::not_run, why).front());
  }
  return decision;
}

}  // namespace

Decision advance_steps(const Session& session) {
  for (const auto& [subject, verdict] : session.settlements) {
    if (const Step* step = find_step(session.plan, subject.step)) {
      return {completion(*step, verdict.result)};
    }
  }
  const auto under_way = [](const Call& call) { return !is_held(call); };
  if (std::ranges::count_if(session.calls, under_way) >= max_parallel_calls) {
    return {};
  }
  for (const Step* step : ready_steps(session.plan)) {
    if (!step->tool.empty() && step->failure.empty() &&
        std::ranges::count(session.calls, step->id, &Call::step) == 0 &&
        std::ranges::count(session.unknowns, step->id, &Unknown::step) == 0) {
      return call_step(session, *step);
    }
  }
  return {};
}

Refusal stuck_steps(const Session& session) {
  std::vector<std::string> reasons;
  for (const Step& step : session.plan.steps) {
    if (!step.failure.empty()) {
      reasons.push_back(fmt::format("step '{}' failed in {}", step.id, step.failure));
    }
  }
  for (const Unknown& unknown : session.unknowns) {
    if (!unknown.step.empty()) {
      reasons.push_back(fmt::format("the outcome of step '{}' is unknown", unknown.step));
    }
  }
  return reasons.empty() ? Refusal() : join(reasons, "\n");
}

std::vector<Event> completion(const Step& step, const std::string& result) {
  std::vector<Event> events;
  if (!step.save_as.empty()) {
    events.emplace_back(VariablesSet{{variable_from_output(step.save_as, result)}});
  }
  events.emplace_back(StepCompleted{step.id, result});
  return events;
}

std::optional<std::string> lacking_variable(const Step& step, const Variables& variables) {
  for (const std::string& name : argument_placeholders(step.arguments)) {
    if (const Variable* variable = find_variable(variables, name);
        variable == nullptr || variable->lifted) {
      return name;
    }
  }
  return std::nullopt;
}

}  // namespace perdure
