#include "runtime/loop/items.hpp"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "runtime/loop/calls.hpp"
#include "state/definition/template.hpp"
#include "state/definition/waits.hpp"
#include "state/items.hpp"
#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/schema/condition.hpp"

namespace perdure {
namespace {

// With this many items that need a person, the fault is hardly theirs, and no more begin.
constexpr std::ptrdiff_t max_stuck_items = 100;
constexpr std::size_t max_result_bytes = std::size_t{64} << 20U;

// The delay doubles up to an hour. One that is longer to begin with stays as it is.
Milliseconds delay_before(const Retry& retry, int attempt) {
  constexpr Milliseconds longest = 3'600'000;
  Milliseconds delay = attempt > 1 ? retry.delay : 0;
  for (int before = 2; before < attempt && delay > 0 && delay < longest; ++before) {
    delay = std::min(2 * delay, longest);
  }
  return delay;
}

// A summary's guess at a value never decides a call.
std::optional<std::string> first_lacking(const std::vector<std::string>& paths,
                                         const Variables& variables, const Variables& local = {}) {
  for (const std::string& path : paths) {
    const Variable* variable = variable_of(path, variables);
    const bool is_item = starts_at(path, "item") && find_variable(local, "item") != nullptr;
    if (!is_item && (variable == nullptr || variable->lifted)) {
      return first_name(path);
    }
  }
  return std::nullopt;
}

Refusal check_variables(const Session& session, const std::vector<std::string>& paths,
                        const Variables& local = {}) {
  if (const auto name = first_lacking(paths, session.work.variables, local)) {
    return fmt::format("the variable '{}' has no value; resume the session with one", *name);
  }
  return std::nullopt;
}

Evaluation evaluate_when(const Session& session, const Step& step, const Variables& local = {}) {
  if (!step.when) {
    return {.holds = true};
  }
  const Refusal lack = check_variables(session, argument_placeholders(step.when->value), local);
  return lack ? Evaluation{.fault = lack} : evaluate(*step.when, session.work.variables, local);
}

// Nothing if the condition holds.
Decision rule_out(const Step& step, std::size_t item, const Evaluation& when) {
  if (when.fault) {
    return {{ItemFailed{step.id, item, *when.fault}}};
  }
  return when.holds ? Decision() : Decision{{ItemSkipped{step.id, item}}};
}

Refusal check_goal(const Session& session, const Step& step) {
  return expand(step.goal, session.work.variables).unfilled;
}

Refusal read_list(const Session& session, const Step& step, std::vector<std::string>& items) {
  const Expansion text = expand_json(step.for_each, session.work.variables);
  if (Refusal lack = check_variables(session, argument_placeholders(step.for_each));
      lack || text.unfilled) {
    return lack ? lack : text.unfilled;
  }
  Json list = parse_stored_json(text.text);
  if (list.is_string()) {
    list = parse_json(list.text()).value_or(list);  // A value from the command line is text.
  }
  if (!list.is_array()) {
    return fmt::format("for_each needs a list, and {} is {}",
                       as_text(parse_stored_json(step.for_each)), brief(serialize(list), 200));
  }
  if (list.items().size() > max_items) {
    return fmt::format("for_each takes at most {} items, and has {}", max_items,
                       list.items().size());
  }
  items = map_to_vector(list.items(), serialize);
  return std::nullopt;
}

// A step that was skipped leaves no list, which a later one with the same condition does not need.
Decision begin_list(const Session& session, const Step& step) {
  StepBegan began{step.id};
  Refusal refusal = read_list(session, step, began.items);
  if (!refusal) {
    refusal = check_goal(session, step);
  }
  if (!refusal) {
    return {{std::move(began)}};
  }
  const Evaluation when = evaluate_when(session, step);
  return rule_out(step, 0, {.fault = when.holds || when.fault ? refusal : Refusal()});
}

// An item must not act if it is plain already that it could not be undone.
Refusal check_undo(const Session& session, const Step& step, const Variables& local) {
  const std::vector<std::string> paths = undo_placeholders(step);
  PathFinder finder(session.work.variables, local);
  for (const std::string& path : paths) {
    if (const PathFinder::Found found = finder.find(path); found.value == nullptr) {
      return fmt::format("in its undo, {{{{{}}}}} cannot be filled: {}", path, found.fault);
    }
  }
  return check_variables(session, paths, local);
}

Decision call_item(const Session& session, const Step& step, const Setback& next) {
  const Variables local = local_values(step, next.item);
  if (Decision out = rule_out(step, next.item, evaluate_when(session, step, local));
      !is_empty(out)) {
    return out;
  }
  const Tool* tool = find_callable(session.config.agent, step.tool);
  Expansion arguments =
      tool == nullptr ? Expansion{"{}"}
                      : expand_arguments(step.arguments, *tool, session.work.variables, local);
  const Refusal too_much = step.progress.result_bytes > max_result_bytes
                               ? "the results of a step's items hold at most 64 MiB in all"
                               : Refusal();
  for (const Refusal& refusal :
       {check_variables(session, argument_placeholders(step.arguments), local), arguments.unfilled,
        check_undo(session, step, local), has_list(step) ? Refusal() : check_goal(session, step),
        too_much}) {
    if (refusal) {
      return {{ItemFailed{step.id, next.item, *refusal}}};
    }
  }
  const Milliseconds time_left = std::max<Milliseconds>(next.deadline_at - session.updated, 1);
  StepCalled called{.step = step.id,
                    .call = next_call_id(session),
                    .arguments = std::move(arguments.text),
                    .delay = delay_before(step.retry, next.attempt),
                    .deadline = next.deadline_at > 0 ? time_left : step.deadline,
                    .item = next.item,
                    .attempt = next.attempt};
  return {{std::move(called)}};
}

// An item that waits, for a person or to be tried again, keeps its place among those at once.
Decision advance_items(const Session& session, const Step& step) {
  const std::optional<Setback> next = next_item(step);
  if (!next || std::ranges::count(session.calls.open, step.id, &Call::step) >= step.at_once) {
    return {};
  }
  const std::ptrdiff_t stuck =
      std::ranges::count(step.progress.setbacks, true, &Setback::is_stuck) +
      std::ranges::count(session.calls.in_doubt, step.id, &Call::step);
  if (next->item == step.progress.next && stuck >= max_stuck_items) {
    return {};
  }
  return step.for_each.empty() || has_list(step) ? call_item(session, step, *next)
                                                 : begin_list(session, step);
}

// Its `when` is looked at once, as the model's work may well change the value.
Decision open_for_model(const Session& session, const Step& step) {
  if (!step.from_file || step.progress.has_begun || !next_item(step)) {
    return {};
  }
  Evaluation when = evaluate_when(session, step);
  if (when.holds && !when.fault) {
    when.fault = check_goal(session, step);
  }
  Decision out = rule_out(step, 0, when);
  const bool is_news = step.when || !step.progress.setbacks.empty();
  return is_empty(out) && is_news ? Decision{{StepBegan{step.id}}} : std::move(out);
}

// The undos of one step's items run side by side, as the items did. All else has to be over first.
Decision call_undo(const Session& session) {
  const Undo* undo = next_undo(session.work);
  if (undo == nullptr) {
    return {};
  }
  const Step& step = *find_step(session.work.plan, undo->step);
  const auto is_sibling = [&](const Call& call) { return call.undoes && call.step == step.id; };
  const auto holds_it_up = [&](const Call& call) {
    return has_undo(session, call) && !is_sibling(call);
  };
  const Calls& calls = session.calls;
  if (std::ssize(calls.open) >= step.at_once || !std::ranges::all_of(calls.open, is_sibling) ||
      std::ranges::any_of(calls.in_doubt, holds_it_up) ||
      std::ranges::count_if(calls.in_doubt, is_sibling) >= max_stuck_items) {
    return {};
  }
  const StepCalled called{.step = step.id,
                          .call = next_call_id(session),
                          .arguments = undo->arguments,
                          .delay = delay_before(step.retry, undo->attempt),
                          .item = undo->item,
                          .attempt = undo->attempt,
                          .undo = undo->tool};
  Decision decision{{called}};
  if (undo->failure) {
    decision.events.emplace_back(ApprovalAsked{
        .call = called.call, .hold = Hold::undo, .gated = undo->gated, .detail = *undo->failure});
  }
  return decision;
}

// Those that need a skipped step go on, and so find its variable, unless another has set it.
Decision complete_skipped(const Session& session, const Step& step) {
  Decision decision;
  if (!step.save_as.empty() && find_variable(session.work.variables, step.save_as) == nullptr) {
    const Variable null{step.save_as, "null"};
    decision.events.emplace_back(VariablesSet{{null}, Setter::run});
  }
  decision.events.emplace_back(StepCompleted{step.id});
  return decision;
}

}  // namespace

Decision close_steps(const Session& session) {
  if (is_rolled_back(session.work)) {
    return call_undo(session);
  }
  for (const Step& step : session.work.plan.steps) {
    const ItemCounts& tally = step.progress.tally;
    if (is_open(step) && ended_items(tally) >= tally.items &&
        !check_completion(session.work.plan, step.id)) {
      return has_list(step) || tally.done > 0 ? Decision{completion(step, result_of(step))}
                                              : complete_skipped(session, step);
    }
  }
  return {};
}

Decision advance_steps(const Session& session) {
  if (is_rolled_back(session.work)) {
    return {};
  }
  std::set<std::string_view> under_way;
  for (const Call& call : session.calls.open) {
    if (call.state != CallState::waiting) {
      under_way.insert(call.step);
    }
  }
  const std::vector<const Step*> ready = ready_steps(session.work.plan);
  for (const Step* step : ready) {
    const bool has_room =
        std::ssize(under_way) < max_parallel_calls || under_way.contains(step->id);
    if (Decision next =
            has_room && !step->tool.empty() ? advance_items(session, *step) : Decision();
        !is_empty(next)) {
      return next;
    }
  }
  // The model is not asked while a call is open, so its steps can wait until none is.
  for (const Step* step : ready) {
    if (Decision next = step->tool.empty() && session.calls.open.empty()
                            ? open_for_model(session, *step)
                            : Decision();
        !is_empty(next)) {
      return next;
    }
  }
  return {};
}

bool has_stuck_steps(const Session& session) {
  const auto is_stuck = [](const Step& step) {
    return std::ranges::any_of(step.progress.setbacks, &Setback::is_stuck);
  };
  return std::ranges::any_of(session.work.plan.steps, is_stuck) ||
         std::ranges::count(session.calls.in_doubt, Origin::step, &Call::origin) > 0;
}

Stopped end_of_rollback(const Session& session) {
  if (std::ranges::any_of(session.calls.in_doubt,
                          [&](const Call& call) { return has_undo(session, call); })) {
    return {Status::waiting, StopCause::steps_stuck};
  }
  return {session.work.undoing.cause == Rollback::failure ? Status::failed : Status::cancelled,
          StopCause::undone};
}

std::vector<Event> completion(const Step& step, const std::string& result) {
  std::vector<Event> events;
  if (!step.save_as.empty()) {
    events.emplace_back(
        VariablesSet{{variable_from_result(step.save_as, step, result)}, Setter::run});
  }
  events.emplace_back(StepCompleted{step.id, result});
  return events;
}

std::optional<std::string> lacking_variable(const Step& step, const Variables& variables) {
  if (step.when) {
    const Variables local = step.for_each.empty() ? Variables() : Variables(1, {"item"});
    return first_lacking(argument_placeholders(step.when->value), variables, local);
  }
  if (!step.tool.empty() || !step.from_file) {
    return first_lacking(step_placeholders(step), variables);
  }
  for (const std::string& path : placeholders(step.goal)) {
    if (variable_of(path, variables) == nullptr) {
      return first_name(path);
    }
  }
  return std::nullopt;
}

}  // namespace perdure
