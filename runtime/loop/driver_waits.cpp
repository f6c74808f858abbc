// The Driver's timers and signals. Only here does the clock decide anything.

#include <algorithm>
#include <utility>

#include "checkpoints/family.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/driver.hpp"
#include "runtime/loop/waits.hpp"

namespace perdure {
namespace {

// A sleep that ends sooner is not worth a trip through the store's queue.
constexpr Milliseconds short_sleep = 500;

constexpr Milliseconds retry_interval = 10;

}  // namespace

// A program has left once it has stopped its session, so that goes on only through the queue.
bool Driver::is_asleep() const {
  return !agent().is_program && !winding_down_ && !broken_ &&
         status_of(*session_) == Status::sleeping &&
         (world_.stays_asleep || wake_time(*session_).value_or(0) < wall_clock() + short_sleep);
}

bool Driver::has_timer_due() const {
  const Milliseconds now = wall_clock();
  return std::ranges::any_of(session_->calls.open, [&](const Call& call) {
    return due_time(call).value_or(INT64_MAX) <= now;
  });
}

void Driver::set_alarm() {
  Milliseconds next = wake_time(*session_).value_or(INT64_MAX);
  for (const Call& call : session_->calls.open) {
    next = std::min(next, due_time(call).value_or(INT64_MAX));
  }
  alarm_ = next == INT64_MAX || winding_down_ || !world_.may_wake()
               ? Handle()
               : advance_after(std::max(next - wall_clock(), retry_interval));
}

Handle Driver::advance_after(Milliseconds delay) {
  return world_.loop->after(delay, [this] {
    if (busy()) {
      advance();
    }
  });
}

// Every outcome that has come is recorded by now, so a call that the state shows as running is.
void Driver::end_waits() {
  if (winding_down_) {
    return;
  }
  if (is_ahead_of_clock(*session_, wall_clock())) {
    record({ClockSetBack{}});
  }
  const Milliseconds now = wall_clock();
  if ((is_due(*session_, now) || (is_asleep() && session_->lifecycle.run_state.decided)) &&
      !agent().is_program && world_.may_wake()) {
    record({Woken{}});
  }
  const std::vector<Call>& calls = session_->calls.open;
  // A call that gets its signal leaves the list.
  for (std::size_t i = 0; status_of(*session_) == Status::running && i < calls.size();) {
    const std::size_t count = calls.size();
    if (!take_signal(calls[i])) {
      fire_timer(calls[i], now);
    }
    i += calls.size() == count ? 1 : 0;
  }
}

// Dropping an attempt is like a crash of it alone, and it may have changed files.
void Driver::fire_timer(const Call& call, Milliseconds now) {
  if (std::optional<Event> event = timer_event(call, now)) {
    if (running_.erase({Slot::Kind::call, call.id}) > 0) {
      files_may_differ_ = true;
    }
    record({std::move(*event)});
  }
}

// Returns whether a signal has ended the call's wait, or may be about to.
bool Driver::take_signal(const Call& call) {
  const bool is_own = awaits_event(call);
  for (const std::string& name : call.events) {
    // A subagent has its own timers.
    const Milliseconds deadline = call.deadline_at > 0 ? call.deadline_at : INT64_MAX;
    const SignalOffer offer =
        ask_for_signal({journal_->id(), is_own ? call.id : "", name,
                        is_own ? due_time(call).value_or(INT64_MAX) : deadline});
    if (offer.is_pending) {
      running_[{Slot::Kind::signal}] = world_.loop->after(retry_interval, [this] {
        conclude({Slot::Kind::signal}, [] { return std::vector<Event>(); });
      });
      return true;
    }
    if (offer.value) {
      record(is_own ? finish(*session_, call, perdure::Outcome::succeeded, *offer.value)
                    : std::vector<Event>{Woken{call.id}});
      return true;
    }
  }
  return false;
}

// A root takes a signal in the same commit as its call's result.
SignalOffer Driver::ask_for_signal(const SignalWanted& wanted) {
  if (world_.root_signals) {
    return world_.root_signals(wanted);
  }
  const KeptSignal* signal = free_signal(*session_, wanted.name);
  if (signal == nullptr || signal->sent_at > wanted.until) {
    return {};
  }
  SignalOffer offer{.value = signal->value};
  if (!wanted.call.empty()) {
    record({SignalTaken{wanted.call, wanted.name}});
  }
  return offer;
}

// A subagent gets a signal only once this log says so durably. The round begins later, since the
// caller may be dropped by it.
SignalOffer Driver::offer_signal(const SignalWanted& wanted) {
  const std::vector<KeptSignal>& kept = session_->signals.kept;
  const auto taken = [&kept, taker = wanted.call] {
    return taker.empty() ? kept.end() : std::ranges::find(kept, taker, &KeptSignal::taker);
  };
  if (const auto signal = taken(); signal != kept.end()) {
    return signal->taken_at <= journal_->committed() ? SignalOffer{.value = signal->value}
                                                     : SignalOffer{.is_pending = true};
  }
  const auto is_there = [this, wanted] {
    const KeptSignal* signal = free_signal(*session_, wanted.name);
    return signal != nullptr && signal->sent_at <= wanted.until;
  };
  if (!is_there()) {
    // One that was sent in time may still be in the inbox.
    return {.is_pending =
                wanted.until <= wall_clock() && journal_->store().may_have_mail(journal_->owner())};
  }
  if (wanted.call.empty()) {
    return {.value = ""};
  }
  const std::string call = root_of(wanted.session.substr(journal_->id().size() + 1));
  record_or_hold([=, this] {
    const bool may_take = taken() == session_->signals.kept.end() && is_there() &&
                          find_call(*session_, call) != nullptr;
    return may_take ? std::vector<Event>{SignalTaken{call, wanted.name, wanted.call}}
                    : std::vector<Event>();
  });
  soon_ = advance_after(0);
  return {.is_pending = true};
}

}  // namespace perdure
