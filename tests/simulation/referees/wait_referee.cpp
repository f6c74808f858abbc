#include "referees/wait_referee.hpp"

#include <algorithm>
#include <ranges>

#include "referees/chronicle.hpp"

namespace perdure::sim {

void WaitReferee::check_new(const Session& stored, const Entry& entry) const {
  if (const auto* up = std::get_if<TimeUp>(&entry.event)) {
    check_timer(*find_call(stored, up->call), *up, entry.time);
  } else if (const auto* signal = std::get_if<Signalled>(&entry.event)) {
    require(!keys_.contains(signal->name + ' ' + signal->id),
            "6. a signal that is sent twice with a key counts once", signal->id);
  } else if (const auto* result = std::get_if<CallFinished>(&entry.event);
             result != nullptr && result->outcome == Outcome::succeeded) {
    const Call& call = *find_call(stored, result->call);
    if (call.tool == "sleep") {
      require(!ends_.contains(call.id), "6. a sleep lasts until its time", call.id);
    } else if (call.tool == "wait_for_event") {
      const auto is_its = [&](const auto& taken) {
        return taken.first == call.id && taken.second.signal.value == result->output;
      };
      require(std::ranges::any_of(keeper().taken_, is_its),
              "6. a wait gets the oldest signal that no other has taken", call.id);
      happened(root != nullptr ? "signal reached a subagent" : "signal reached a wait", call.id);
    }
  }
}

void WaitReferee::check_timer(const Call& call, const TimeUp& up, Milliseconds now) const {
  const auto& moments = up.deadline ? deadlines_ : ends_;
  require(moments.contains(call.id) && moments.at(call.id) <= now, "6. no timer fires early",
          call.id);
  if (call.state == CallState::running) {
    happened("deadline ended an attempt", call.id);
  } else if (awaits_person(call)) {
    happened("approval expired", call.id);
  } else if (awaits_event(call)) {
    const auto is_in_time = [&](const Signalled& signal) {
      return signal.name == awaited_.at(call.id) && signal.sent_at < moments.at(call.id);
    };
    require(std::ranges::none_of(keeper().free_, is_in_time) &&
                std::ranges::none_of(keeper().in_inbox_, is_in_time),
            "6. a signal that is sent before a deadline meets it", call.id);
    happened("wait for an event expired", call.id);
  }
}

void WaitReferee::follow(const Session& stored, const Entry& entry) {
  const Event& event = entry.event;
  if (const auto* called = std::get_if<StepCalled>(&event)) {
    if (called->delay > 0) {
      ends_[called->call] = entry.time + called->delay;
    }
    if (called->deadline > 0) {
      // No call starts in the last millisecond.
      deadlines_[called->call] = entry.time + called->deadline - 1;
    }
  } else if (const auto* asked = std::get_if<ApprovalAsked>(&event)) {
    if (asked->limit > 0) {
      ends_.try_emplace(asked->call, entry.time + asked->limit);
    }
    if (asked->hold == Hold::event) {
      awaited_[asked->call] = asked->detail;
    }
  } else if (const auto* elicited = std::get_if<Elicited>(&event)) {
    const Tool& tool = *find_tool(stored.config.agent, find_call(stored, elicited->call)->tool);
    ends_[elicited->call] = entry.time + tool.approval_deadline;
  } else if (const auto* up = std::get_if<TimeUp>(&event)) {
    (up->deadline ? deadlines_ : ends_).erase(up->call);
  } else if (const auto* approved = std::get_if<Approved>(&event)) {
    ends_.erase(approved->call);
  } else if (const auto* signal = std::get_if<Signalled>(&event)) {
    std::erase(in_inbox_, *signal);
    free_.push_back(*signal);
    if (!signal->id.empty()) {
      keys_.insert(signal->name + ' ' + signal->id);
    }
  } else if (const auto* taken = std::get_if<SignalTaken>(&event)) {
    take(*taken);
  } else if (std::holds_alternative<Forked>(event)) {
    // A fork does not have its parent's subagents, so what those took is free again.
    for (const auto& [call, by] : taken_ | std::views::reverse) {
      if (find_call(stored, by.under) != nullptr) {
        free_.push_front(by.signal);
      }
    }
  }
}

void WaitReferee::take(const SignalTaken& taken) {
  const auto oldest = std::ranges::find(free_, taken.name, &Signalled::name);
  require(oldest != free_.end(), "6. a signal is taken once", taken.name);
  const bool is_own = taken.taker.empty();
  taken_.emplace_back(is_own ? taken.call : taken.taker, Taken{*oldest, is_own ? "" : taken.call});
  free_.erase(oldest);
}

void WaitReferee::posted(const Event& decision) {
  if (const auto* signal = std::get_if<Signalled>(&decision)) {
    in_inbox_.push_back(*signal);
  }
}

bool WaitReferee::is_owed_a_waking(const Session& stored) const {
  return std::ranges::any_of(stored.calls.open, [&](const Call& call) {
    const bool has_come =
        awaits_event(call) &&
        std::ranges::count(keeper().free_, awaited_.at(call.id), &Signalled::name) > 0;
    const bool has_limit = ends_.contains(call.id) && call.due_at > 0;
    return call.state == CallState::waiting && call.veto == Veto::none &&
           (has_come || has_limit || deadlines_.contains(call.id));
  });
}

}  // namespace perdure::sim
