#include "runtime/loop/steps.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/loop/calls.hpp"
#include "state/template.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Decision call_step(const Session& session, const Step& step) {
  const Call call{.id = next_call_id(session), .origin = Origin::step, .step = step.id};
  const Tool* tool = find_tool(session.config.agent, step.tool);
  Decision decision{{StepCalled{
      step.id, call.id,
      tool == nullptr ? "{}" : expand_arguments(step.arguments, *tool, session.work.variables)}}};
  if (const auto name = lacking_variable(step, session.work.variables)) {
    const std::string why =
        fmt::format("the variable '{}' has no value; resume the session with one", *name);
    decision.events.push_back(finish(session, call, Outcome::not_run, why).front());
  }
  return decision;
}

}  // namespace

Decision advance_steps(const Session& session) {
  for (const auto& [subject, verdict] : session.calls.settlements) {
    if (const Step* step = find_step(session.work.plan, subject.step)) {
      return {completion(*step, verdict.result)};
    }
  }
  const auto under_way = [](const Call& call) { return call.state != CallState::waiting; };
  if (std::ranges::count_if(session.calls.open, under_way) >= max_parallel_calls) {
    return {};
  }
  for (const Step* step : ready_steps(session.work.plan)) {
    if (!step->tool.empty() && step->failed_call.empty() &&
        std::ranges::count(session.calls.open, step->id, &Call::step) == 0 &&
        std::ranges::count(session.calls.in_doubt, step->id, &Call::step) == 0) {
      return call_step(session, *step);
    }
  }
  return {};
}

bool has_stuck_steps(const Session& session) {
  const auto has_failed = [](const Step& step) { return !step.failed_call.empty(); };
  return std::ranges::any_of(session.work.plan.steps, has_failed) ||
         std::ranges::count(session.calls.in_doubt, Origin::step, &Call::origin) > 0;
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
