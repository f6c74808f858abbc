#include "state/waits.hpp"

#include <algorithm>

#include "state/definition/waits.hpp"
#include "state/transitions.hpp"
#include "support/duration.hpp"

namespace perdure {
namespace {

bool can_be_woken(const Session& session) {
  const Status status = status_of(session);
  return status == Status::sleeping || status == Status::waiting;
}

// The check of an earlier attempt may have found the effect, which must not be hidden.
bool heeds_deadline(const Call& call) {
  return call.deadline_at > 0 && call.veto == Veto::none && !call.settled_result &&
         call.state != CallState::checking && call.state != CallState::investigating &&
         (call.state != CallState::proposed ||
          std::ranges::count(call.checks, CheckVerdict::happened, &CheckEnded::verdict) == 0);
}

std::optional<Milliseconds> earlier(std::optional<Milliseconds> a, std::optional<Milliseconds> b) {
  return !a || (b && *b < *a) ? b : a;
}

Milliseconds outage_length(const Session& session) {
  return std::clamp<Milliseconds>(session.lifecycle.run_state.sleep, 0, longest_duration);
}

std::optional<Milliseconds> next_timer(const Session& session) {
  if (session.lifecycle.run_state.cause == StopCause::outage) {
    return session.lifecycle.wake_at;
  }
  std::optional<Milliseconds> next;
  for (const Call& call : session.calls.open) {
    next = earlier(next, due_time(call));
  }
  return next;
}

}  // namespace

Milliseconds moment_after(const Session& s, Milliseconds length) {
  return length > 0 ? std::min(s.updated + std::min(length, longest_duration), last_time) : 0;
}

void limit_wait(const Session& s, Call& call, Milliseconds length) {
  call.due_at = moment_after(s, length);
  call.wait_length = std::clamp<Milliseconds>(length, 0, longest_duration);
}

void set_timers(const Session& session, Call& call, Milliseconds delay, Milliseconds deadline) {
  call.deadline_at = moment_after(session, deadline);
  call.deadline_length = std::clamp<Milliseconds>(deadline, 0, longest_duration);
  if (delay > 0) {
    call.state = CallState::waiting;
    call.hold = Hold::time;
    call.delay = delay;
    limit_wait(session, call, delay);
  }
}

void follow_clock(Session& s, Milliseconds now) {
  if (now >= s.updated) {
    return;
  }
  s.lifecycle.wake_at = std::min(s.lifecycle.wake_at, now + outage_length(s));
  for (Call& call : s.calls.open) {
    // A subagent has to see the clock too, as it alone knows how long its timers are.
    const bool wakes = awaits_subagent(call) && call.due_at > now + call.wait_length + clock_slack;
    call.due_at = std::min(call.due_at, now + (wakes ? 0 : call.wait_length));
    call.deadline_at = std::min(call.deadline_at, now + call.deadline_length);
  }
  for (KeptSignal& signal : s.signals.kept) {
    signal.sent_at = std::min(signal.sent_at, now);
  }
}

void on(Session& s, const Signalled& e) {
  s.signals.kept.push_back({e.name, e.value, std::min(e.sent_at, s.updated)});
}

void on(Session& s, const SignalTaken& e) {
  std::vector<KeptSignal>& kept = s.signals.kept;
  const auto signal = kept.begin() + (free_signal(s, e.name) - kept.data());
  if (e.taker.empty()) {
    kept.erase(signal);
  } else {
    signal->call = e.call;
    signal->taker = e.taker;
    signal->taken_at = s.seq;
  }
}

void forget_taken_signals(Session& s, const std::string& call) {
  std::erase_if(s.signals.kept, [&](const KeptSignal& signal) {
    return !signal.taker.empty() && signal.call == call;
  });
}

void free_taken_signals(Session& s) {
  for (KeptSignal& signal : s.signals.kept) {
    signal.call.clear();
    signal.taker.clear();
    signal.taken_at = 0;
  }
}

bool is_wait(const Session& session, const Call& call) {
  const Agent& agent = session.config.agent;
  return (call.tool == sleep_tool || call.tool == event_tool) &&
         is_wait_tool(call.origin == Origin::model ? find_tool(agent, call.tool)
                                                   : find_callable(agent, call.tool));
}

std::optional<Milliseconds> due_time(const Call& call) {
  const bool has_limit = call.state == CallState::waiting && call.due_at > 0;
  return earlier(has_limit ? std::optional(call.due_at) : std::nullopt,
                 heeds_deadline(call) ? std::optional(call.deadline_at) : std::nullopt);
}

std::optional<Milliseconds> wake_time(const Session& session) {
  return can_be_woken(session) ? next_timer(session) : std::nullopt;
}

std::vector<std::string> awaited_events(const Session& session) {
  std::vector<std::string> names;
  for (const Call& call : session.calls.open) {
    names.insert(names.end(), call.events.begin(), call.events.end());
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

const KeptSignal* free_signal(const Session& session, std::string_view name) {
  const auto found = std::ranges::find_if(session.signals.kept, [&](const KeptSignal& signal) {
    return signal.taker.empty() && signal.name == name;
  });
  return found == session.signals.kept.end() ? nullptr : &*found;
}

bool has_awaited_signal(const Session& session) {
  return can_be_woken(session) && !session.signals.kept.empty() &&
         std::ranges::any_of(awaited_events(session), [&](const std::string& name) {
           return free_signal(session, name) != nullptr;
         });
}

bool is_ahead_of_clock(const Session& session, Milliseconds now) {
  const Milliseconds latest_start = now + clock_slack;
  if (session.updated <= latest_start ||
      (!can_be_woken(session) && status_of(session) != Status::running)) {
    return false;
  }
  return session.lifecycle.run_state.cause == StopCause::outage
             ? session.lifecycle.wake_at > latest_start + outage_length(session)
             : std::ranges::any_of(session.calls.open, [&](const Call& call) {
                 return call.due_at > latest_start + call.wait_length ||
                        call.deadline_at > latest_start + call.deadline_length;
               });
}

bool is_due(const Session& session, Milliseconds now) {
  return wake_time(session).value_or(INT64_MAX) <= now || has_awaited_signal(session);
}

}  // namespace perdure
