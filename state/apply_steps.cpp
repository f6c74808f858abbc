// What becomes of a step's items and undos: how each ends, is tried again, or starts a rollback.

#include <algorithm>
#include <utility>

#include "state/definition/template.hpp"
#include "state/definition/waits.hpp"
#include "state/items.hpp"
#include "state/transitions.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t failure_bytes = 2000;

// So that a long list leaves snapshots, and loading the session does not replay all of it.
void count_turn(Session& s, std::size_t items) {
  if (!s.config.agent.model && items % items_per_page == 0) {
    ++s.work.turns_due;
  }
}

void reach(StepProgress& progress, std::size_t item) {
  std::erase_if(progress.setbacks, [&](const Setback& setback) { return setback.item == item; });
  progress.next = std::max(progress.next, item + 1);
}

void push_undo(Session& s, Undo undo) {
  Pages<Undo>& stack = s.work.undoing.stack;
  if (stack.empty() || stack.back().size() >= items_per_page) {
    stack.emplace_back();
  }
  stack.back().push_back(std::move(undo));
}

Undo pop_undo(Session& s) {
  Pages<Undo>& stack = s.work.undoing.stack;
  Undo undo = std::move(stack.back().back());
  stack.back().pop_back();
  if (stack.back().empty()) {
    stack.pop_back();
  }
  return undo;
}

Undo undo_for(const Session& s, const Step& step, std::size_t item, const Variable& result) {
  Variables local = local_values(step, item);
  local.push_back(result);
  if (step.for_each.empty() && !step.save_as.empty()) {
    assign(local, {{step.save_as, result.value}});
  }
  const Tool unknown{.parameters = "{}"};
  const Tool* tool = find_callable(s.config.agent, step.undo.tool);
  Expansion arguments = expand_arguments(step.undo.arguments, tool != nullptr ? *tool : unknown,
                                         s.work.variables, local);
  if (arguments.unfilled) {
    return {.step = step.id,
            .item = item,
            .tool = step.undo.tool,
            .arguments = "{}",
            .failure = arguments.unfilled,
            .gated = true};
  }
  return {step.id, item, step.undo.tool, std::move(arguments.text)};
}

Undo undo_of(const Call& call) {
  return {.step = call.step,
          .item = call.item,
          .tool = call.tool,
          .arguments = call.arguments,
          .attempt = call.attempt,
          .gated = call.gated && call.approved_at == 0};
}

// Null if an edit of the agent file has dropped the step, or has had it start over.
Step* step_of(Session& s, const Call& call) {
  Step* step = call.origin == Origin::step ? find_step(s.work.plan, call.step) : nullptr;
  const bool counts =
      step != nullptr && (call.undoes || (is_open(*step) && call.item < step->progress.next));
  return counts ? step : nullptr;
}

bool is_at_subagent(const Session& s, const Call& call) {
  return call.started_at != 0 && find_subagent(s.config.agent, call.tool) != nullptr;
}

// No call that goes forward starts any more. A subagent is taken up again, to undo its own steps.
void roll_back(Session& s, Rollback cause) {
  s.work.undoing.cause = cause;
  for (Call& call : s.calls.open) {
    if (call.undoes) {
      continue;
    }
    if (!is_at_subagent(s, call)) {
      release(call, Veto::cancelled);
      continue;
    }
    if (call.veto == Veto::cancelled) {
      call.veto = Veto::none;
    }
    if (awaits_subagent(call)) {
      end_wait(call, CallState::interrupted);
    }
  }
}

void succeed(Session& s, Step& step, const Call& call, const std::string& output, bool has_acted) {
  StepProgress& progress = step.progress;
  if (call.undoes) {
    count_turn(s, ++progress.tally.undone);
    return;
  }
  const Variable result = variable_from_result("result", step, output);
  if (has_acted && has_undo(step)) {
    push_undo(s, undo_for(s, step, call.item, result));
  }
  progress.results.resize(std::max(progress.results.size(), (call.item / items_per_page) + 1));
  std::vector<std::string>& page = progress.results[call.item / items_per_page];
  page.resize(std::max(page.size(), (call.item % items_per_page) + 1));
  page[call.item % items_per_page] = step.for_each.empty() ? output : result.value;
  progress.result_bytes += output.size();
  ++progress.tally.done;
  count_turn(s, ended_items(progress.tally));
}

void give_up(Session& s, Step& step, Setback setback) {
  if (step.on_failure == OnFailure::skip) {
    ++step.progress.tally.failed;
    count_turn(s, ended_items(step.progress.tally));
    return;
  }
  setback.is_stuck = true;
  if (step.on_failure == OnFailure::undo && !is_rolled_back(s.work)) {
    roll_back(s, Rollback::failure);
  }
  step.progress.setbacks.push_back(std::move(setback));
}

// Only if it surely did not act, since the next attempt has another id. Where the tool has a check,
// the ledger asks that first. What was refused would be refused again.
bool may_retry(const Step& step, const Call& call, Outcome outcome) {
  return call.attempt < step.retry.attempts && outcome == Outcome::failed &&
         call.veto == Veto::none && !call.may_have_happened && !is_half_done(call);
}

void fail(Session& s, Step& step, const Call& call, const CallFinished& e) {
  const bool retries = may_retry(step, call, e.outcome);
  std::string failure = clip(trim(e.output), failure_bytes, s.seq);
  if (call.undoes) {
    Undo undo = undo_of(call);
    undo.attempt = retries ? call.attempt + 1 : 1;
    if (!retries) {
      undo.failure = std::move(failure);
    }
    if (call.veto != Veto::denied) {  // A person may choose to leave it done.
      push_undo(s, std::move(undo));
    }
  } else if (retries) {
    step.progress.setbacks.push_back(
        {call.item, call.attempt + 1, false, call.id, std::move(failure), call.deadline_at});
  } else {
    give_up(s, step,
            {.item = call.item,
             .attempt = call.attempt,
             .call = call.id,
             .failure = std::move(failure)});
  }
}

bool has_undos(const Definition& definition) {
  return std::ranges::any_of(definition.steps, [](const Step& step) { return has_undo(step); }) ||
         std::ranges::any_of(definition.agent.subagents,
                             [](const Subagent& below) { return has_undos(below.definition); });
}

}  // namespace

void bind_values(Session& s) {
  for (Step& step : s.work.plan.steps) {
    if (is_open(step) && has_list(step)) {
      step.progress.values = values_at(item_placeholders(step), s.work.variables);
    }
  }
}

void on(Session& s, const StepBegan& e) {
  Step& step = *find_step(s.work.plan, e.step);
  step.progress = {.has_begun = true, .items = e.items};
  if (has_list(step)) {
    step.progress.tally.items = e.items.size();
    bind_values(s);
  }
}

void on(Session& s, const ItemSkipped& e) {
  StepProgress& progress = find_step(s.work.plan, e.step)->progress;
  reach(progress, e.item);
  ++progress.tally.skipped;
  count_turn(s, ended_items(progress.tally));
}

void on(Session& s, const ItemFailed& e) {
  Step& step = *find_step(s.work.plan, e.step);
  reach(step.progress, e.item);
  give_up(s, step, {.item = e.item, .failure = clip(e.reason, failure_bytes, s.seq)});
}

void on(Session& s, const StepCalled& e) {
  Call call{.id = e.call, .arguments = e.arguments, .origin = Origin::step, .step = e.step};
  call.item = e.item;
  call.attempt = e.attempt;
  call.undoes = !e.undo.empty();
  if (call.undoes) {
    call.tool = e.undo;
    call.gated = pop_undo(s).gated;
  } else {
    Step& step = *find_step(s.work.plan, e.step);
    call.tool = step.tool;
    reach(step.progress, e.item);
    ++step.progress.tally.attempts;
  }
  set_timers(s, call, e.delay, e.deadline);
  s.calls.open.push_back(std::move(call));
  ++s.usage.counters.calls;
}

void put_back(Session& s, const Call& call) {
  Step* step = step_of(s, call);
  if (step != nullptr && call.undoes) {
    push_undo(s, undo_of(call));
  } else if (step != nullptr) {
    step->progress.setbacks.push_back(
        {.item = call.item, .attempt = call.attempt, .deadline_at = call.deadline_at});
  }
}

void end_item(Session& s, const Call& call, const CallFinished& e) {
  Step* step = step_of(s, call);
  if (step == nullptr || e.outcome == Outcome::unknown) {
    return;
  }
  if (e.outcome == Outcome::succeeded) {
    // An earlier success is its own call's to undo. What a check found of a failure has no other.
    const bool has_acted =
        e.earlier.empty() || std::ranges::count(call.checks, e.earlier, &CheckEnded::earlier) > 0;
    succeed(s, *step, call, e.output, has_acted);
  } else if (call.veto == Veto::cancelled) {
    put_back(s, call);
  } else {
    fail(s, *step, call, e);
  }
}

void retry_stuck_items(Session& s) {
  if (is_rolled_back(s.work)) {
    return;
  }
  for (Step& step : s.work.plan.steps) {
    for (Setback& setback : step.progress.setbacks) {
      if (setback.is_stuck) {
        setback = {setback.item};
      }
    }
  }
}

bool has_anything_to_undo(const Session& s) {
  const auto may_have = [&](const Call& call) {
    return is_at_subagent(s, call) &&
           has_undos(find_subagent(s.config.agent, call.tool)->definition);
  };
  const auto may_be_undone = [&](const Call& call) { return has_undo(s, call); };
  return is_rolled_back(s.work) || !s.work.undoing.stack.empty() ||
         std::ranges::any_of(s.calls.open, may_have) ||
         std::ranges::any_of(s.calls.open, may_be_undone) ||
         std::ranges::any_of(s.calls.in_doubt, may_be_undone);
}

// A call that has an undo is left to finish, since ending it would leave it in doubt.
void cancel_and_undo(Session& s) {
  std::vector<Call> lasting = s.calls.open;
  std::erase_if(lasting,
                [&](const Call& call) { return !has_undo(s, call) && !is_at_subagent(s, call); });
  interrupt(s);
  for (Call& call : s.calls.open) {
    if (const auto before = std::ranges::find(lasting, call.id, &Call::id);
        before != lasting.end()) {
      call.state = before->state;
    }
  }
  roll_back(s, Rollback::cancellation);
  s.lifecycle.run_state = {};
}

bool must_be_repeated(const Session& s, const Call& call) {
  return is_rolled_back(s.work) && call.may_have_happened && call.veto == Veto::cancelled &&
         has_undo(s, call);
}

}  // namespace perdure
