#include "referees/step_referee.hpp"

#include <algorithm>

#include "referees/chronicle.hpp"

namespace perdure::sim {

StepReferee::Item StepReferee::item_at(const Place& place) const {
  return items_.contains(place) ? items_.at(place) : Item();
}

void StepReferee::check_new(const Session& stored, const Entry& entry) const {
  if (const auto* called = std::get_if<StepCalled>(&entry.event)) {
    check_call(stored, *called);
  } else if (const auto* completed = std::get_if<StepCompleted>(&entry.event)) {
    check_completed(*find_step(stored.work.plan, completed->id));
  } else if (const auto* stop = std::get_if<Stopped>(&entry.event);
             stop != nullptr && stop->cause == StopCause::undone) {
    check_all_undone(stored);
  }
}

void StepReferee::check_call(const Session& stored, const StepCalled& called) const {
  const Step& step = *find_step(stored.work.plan, called.step);
  require(std::ranges::count(stored.calls.open, step.id, &Call::step) < step.at_once,
          "no more items are under way than `at_once`", step.id);
  require(called.attempt <= step.retry.attempts, "no more attempts are made than `retry` has");
  if (called.attempt > 1) {
    require(called.delay == step.retry.delay << (called.attempt - 2), "a retry's delay doubles");
    happened("retry", called.call);
  }
  if (!called.undo.empty()) {
    check_undo(called);
    return;
  }
  require(item_at({step.id, called.item}).done_at == 0,
          "1. an item that is done is not called again", called.call);
  require(!is_undoing_, "a session that undoes never goes forward again", called.call);
}

// The items of one step are undone side by side, as they were done.
void StepReferee::check_undo(const StepCalled& called) const {
  const Item item = item_at({called.step, called.item});
  require(item.needs_undo, "1. only what an item's own call has done is undone", called.call);
  require(!item.is_undone, "1. an item is undone once", called.call);
  for (const auto& [place, other] : items_) {
    require(place.first == called.step || !other.needs_undo || other.is_undone ||
                other.done_at < item.done_at,
            "the latest is undone first", place.first);
  }
  happened("undo", called.call);
}

void StepReferee::check_completed(const Step& step) const {
  if (step.tool.empty() || step.on_failure == OnFailure::skip) {
    return;
  }
  for (std::size_t at = 0; at < step.progress.tally.items; ++at) {
    const Item item = item_at({step.id, at});
    require(item.done_at > 0 || item.is_skipped, "2. a step is done only when each item is",
            step.id);
  }
}

// A tool that acts, says that it failed and has no check has only itself to blame.
void StepReferee::check_all_undone(const Session& stored) const {
  for (const auto& [place, item] : items_) {
    const Step* step = find_step(stored.work.plan, place.first);
    if (step == nullptr || step->undo.tool.empty()) {
      continue;
    }
    const Tool* tool = find_tool(stored.config.agent, step->tool);
    const bool has_acted = std::ranges::any_of(item.calls, [&](const std::string& call) {
      const auto truth = effects_->truths().find(call);
      return truth != effects_->truths().end() && truth->second.is_once && truth->second.acts > 0 &&
             (truth->second.report != Truth::Report::failure || has_check(*tool));
    });
    require(item.is_undone || !(item.needs_undo || has_acted),
            "1. a rollback undoes all that has acted", place.first);
  }
  happened("rollback ended");
}

void StepReferee::follow(const Session& stored, const Entry& entry) {
  const Event& event = entry.event;
  if (const auto* called = std::get_if<StepCalled>(&event)) {
    is_undoing_ = is_undoing_ || !called->undo.empty();
    if (called->undo.empty()) {
      items_[{called->step, called->item}].calls.push_back(called->call);
    }
  } else if (const auto* skipped = std::get_if<ItemSkipped>(&event)) {
    items_[{skipped->step, skipped->item}].is_skipped = true;
  } else if (const auto* result = std::get_if<CallFinished>(&event)) {
    const Call& call = *find_call(stored, result->call);
    if (result->outcome == Outcome::succeeded) {
      const std::vector<std::string> own = item_at({call.step, call.item}).calls;
      succeed(stored, call, entry.seq,
              result->earlier.empty() || std::ranges::count(own, result->earlier) > 0);
    } else if (call.undoes && call.veto == Veto::denied && result->outcome != Outcome::unknown) {
      items_[{call.step, call.item}].is_undone = true;
    }
  } else if (const auto* settled = std::get_if<Settled>(&event)) {
    if (const Call* doubt = find_in_doubt(stored, settled->call);
        doubt != nullptr && settled->happened) {
      succeed(stored, *doubt, entry.seq, true);
    }
  } else if (std::holds_alternative<Forked>(event)) {
    // What becomes of the calls that are open is the parent's affair.
    for (const Call& open : stored.calls.open) {
      std::erase(items_[{open.step, open.item}].calls, open.id);
    }
  }
}

void StepReferee::succeed(const Session& stored, const Call& call, Seq seq, bool is_own) {
  if (call.origin != Origin::step) {
    return;
  }
  Item& item = items_[{call.step, call.item}];
  if (call.undoes) {
    item.is_undone = true;
    effects_->undone(call.id);
    for (const std::string& made : item.calls) {
      effects_->undone(made);
    }
    return;
  }
  item.done_at = seq;
  item.needs_undo = is_own && !find_step(stored.work.plan, call.step)->undo.tool.empty();
}

}  // namespace perdure::sim
