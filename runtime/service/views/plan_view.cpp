#include "runtime/service/views/plan_view.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "checkpoints/reader.hpp"
#include "runtime/loop/reasons.hpp"
#include "state/items.hpp"
#include "state/session.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// The session keeps little of old done steps, so those come from the log.
std::vector<Step> all_steps(const Log& log, const Session& session) {
  const Plan& plan = session.work.plan;
  if (plan.retired.empty()) {
    return plan.steps;
  }
  std::vector<Step> steps;
  std::map<std::string, std::size_t> places;
  const auto note = [&](const Entry& entry, std::size_t) {
    if (const auto* completed = std::get_if<StepCompleted>(&entry.event)) {
      Step& step = steps.at(places.at(completed->id));
      step.done_at = entry.seq;
      step.result = completed->result;
      return true;
    }
    for (const Step& step : std::get<StepsPlanned>(entry.event).steps) {
      const std::size_t place = places.try_emplace(step.id, steps.size()).first->second;
      steps.resize(places.size());
      steps[place] = step;
    }
    return true;
  };
  scan(log, {1, session.seq}, note, {StepsPlanned::type, StepCompleted::type});
  for (const RetiredStep& retired : plan.retired) {
    steps.at(places.at(retired.id)).progress.tally = retired.tally;
  }
  for (const Step& step : plan.steps) {
    steps.at(places.at(step.id)) = step;
  }
  // The plan may have dropped some open steps.
  std::erase_if(steps, [&](const Step& step) {
    return is_open(step) && find_step(plan, step.id) == nullptr;
  });
  return steps;
}

WorkStatus status_of(const Call& call) {
  switch (call.state) {
    case CallState::proposed:
      return WorkStatus::ready;
    case CallState::interrupted:
      return WorkStatus::interrupted;
    case CallState::in_doubt:
      return WorkStatus::waiting;
    case CallState::waiting:
      return call.hold == Hold::time || call.hold == Hold::subagent_asleep ? WorkStatus::sleeping
                                                                           : WorkStatus::waiting;
    default:
      return call.undoes ? WorkStatus::undoing : WorkStatus::running;
  }
}

Activity activity_of(const Session& session, const Call& call) {
  Activity activity{.step = unless_empty(call.step),
                    .attempt = call.attempt,
                    .undo = call.undoes,
                    .tool = call.tool,
                    .call = call.id,
                    .status = status_of(call)};
  if (const Step* step = find_step(session.work.plan, call.step);
      call.origin == Origin::step && step != nullptr && !step->for_each.empty()) {
    activity.item = call.item;
  }
  if (awaits_event(call) && free_signal(session, call.detail) != nullptr) {
    activity.reason = fmt::format("the event '{}' has come", call.detail);
  } else if (call.state == CallState::waiting || call.state == CallState::in_doubt) {
    activity.reason = describe_hold(call);
  }
  if (const std::optional<Milliseconds> due = due_time(call)) {
    activity.until = format_time(*due);
  }
  return activity;
}

WorkStatus status_of(const Step& step, const Session& session) {
  std::vector<WorkStatus> under_way;
  for (const std::vector<Call>* calls : {&session.calls.open, &session.calls.in_doubt}) {
    for (const Call& call : *calls) {
      if (call.origin == Origin::step && call.step == step.id) {
        under_way.push_back(status_of(call));
      }
    }
  }
  if (std::ranges::any_of(step.progress.setbacks, &Setback::is_stuck)) {
    under_way.push_back(WorkStatus::failed);
  }
  if (!under_way.empty()) {
    return std::ranges::max(under_way);
  }
  const ItemCounts& tally = step.progress.tally;
  if (tally.undone > 0 && tally.undone == tally.done) {
    return WorkStatus::undone;
  }
  if (is_open(step)) {
    const auto is_met = [&](const std::string& need) { return is_done(session.work.plan, need); };
    return std::ranges::all_of(step.needs, is_met) ? WorkStatus::ready : WorkStatus::blocked;
  }
  return tally.done == 0 && tally.skipped + tally.failed > 0 ? WorkStatus::skipped
                                                             : WorkStatus::done;
}

}  // namespace

std::vector<Activity> activity_of(const Session& session) {
  std::vector<Activity> all;
  for (const std::vector<Call>* calls : {&session.calls.open, &session.calls.in_doubt}) {
    for (const Call& call : *calls) {
      all.push_back(activity_of(session, call));
    }
  }
  for (const Step& step : session.work.plan.steps) {
    for (const Setback& setback : step.progress.setbacks) {
      if (setback.is_stuck) {
        all.push_back({.step = step.id,
                       .item = has_list(step) ? std::optional(setback.item) : std::nullopt,
                       .attempt = setback.attempt,
                       .tool = step.tool,
                       .call = unless_empty(setback.call),
                       .status = WorkStatus::failed,
                       .reason = brief(setback.failure, 1000)});
      }
    }
  }
  return all;
}

StepView step_view(const Step& step, const Session& session) {
  const StepProgress& progress = step.progress;
  const ItemCounts& tally = progress.tally;
  StepView view{.id = step.id,
                .goal = goal_text(step, session.work.variables),
                .needs = step.needs,
                .done = !is_open(step),
                .result = is_open(step) ? std::nullopt : std::optional(step.result),
                .status = status_of(step, session),
                .attempts = tally.attempts};
  if (!step.for_each.empty() && (progress.has_begun || view.done)) {
    const std::size_t stuck = std::ranges::count(progress.setbacks, true, &Setback::is_stuck);
    view.items = {tally.items, tally.done, tally.skipped, tally.failed + stuck, tally.undone};
  }
  return view;
}

std::vector<StepView> step_views(const Log& log, const Session& session) {
  return map_to_vector(all_steps(log, session),
                       [&](const Step& step) { return step_view(step, session); });
}

}  // namespace perdure
