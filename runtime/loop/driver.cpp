// The Driver's round.

#include "runtime/loop/driver.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "runtime/loop/calls.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"

namespace perdure {

Driver::Driver(Journal& journal, World world, Observer observer, OnIdle on_idle)
    : journal_(&journal),
      session_(&journal.session()),
      world_(std::move(world)),
      observer_(std::move(observer)),
      on_idle_(std::move(on_idle)) {}

// The lease is looked at even while a step hangs, so that the calls end before another takes over.
void Driver::advance() {
  news_ = true;
  guarded([this] { journal_->store().confirm(journal_->owner()); });
}

void Driver::tell(Proposal proposal) {
  news_ = true;
  guarded([&] {
    record_or_hold([this, proposal = std::move(proposal)] { return proposal(*session_); });
  });
}

// Only its program stops such a session.
bool Driver::awaits_program() const {
  return agent().is_program && !winding_down_ && !broken_ &&
         session_->lifecycle.run_state.status == Status::running;
}

void Driver::wind_down() {
  winding_down_ = true;
  std::erase_if(running_, [this](const auto& action) {
    const auto& [kind, id] = action.first;
    const Call* call = kind == Slot::Kind::call ? find_call(*session_, id) : nullptr;
    return call == nullptr || call->state != CallState::running || call->effect == Effect::none;
  });
}

// The round begins later, since the caller may be dropped by it.
Handle Driver::commit_files(std::function<void()> done) {
  const auto waiter = std::make_shared<std::function<void()>>(std::move(done));
  const Handle soon = world_.loop->after(0, [this, waiting = std::weak_ptr(waiter)] {
    awaiting_files_.push_back(waiting);
    files_may_differ_ = true;
    advance();
  });
  return std::make_shared<std::pair<Handle, Handle>>(waiter, soon);
}

// Does the work, and then as much of the round as it can.
void Driver::guarded(const std::function<void()>& work) {
  if (broken_) {
    return;
  }
  std::exception_ptr failure;
  try {
    work();
    if (broken_) {
      return;  // The work has told of its own failure.
    }
    proceed();
  } catch (const std::exception&) {
    broken_ = true;
    running_.clear();
    commit_ = step_ = nullptr;
    failure = std::current_exception();
  }
  if (!busy()) {
    on_idle_(failure);
  }
}

void Driver::proceed() {
  while (!step_ && news_) {
    // What was posted in time goes before a timer, whether we have heard or not.
    const bool reads_inbox =
        !inbox_is_read_ && !files_may_differ_ &&
        (journal_->store().may_have_mail(journal_->owner()) || has_timer_due());
    if (commit_ && (files_may_differ_ || reads_inbox)) {
      await_commit();
    } else if (std::exchange(files_may_differ_, false)) {
      record_files();
    } else if (reads_inbox) {
      read_inbox();
    } else {
      news_ = false;
      inbox_is_read_ = false;
      end_waits();
      decide_all();
    }
  }
}

void Driver::finish_step(const std::function<void()>& take_outcome) {
  step_.reset();
  auto held = std::exchange(held_outcomes_, {}).value_or(std::vector<HeldOutcome>());
  guarded([&] {
    take_outcome();
    for (HeldOutcome& each : held) {
      record_or_hold(std::move(each.outcome), each.bytes);
    }
  });
}

// As a step. The job has the journal to itself, but the actions that run may read the session.
// During a commit it is not run: the round ends, and the next one comes to the same point.
void Driver::lend_journal(Pool& pool, std::function<Continuation(const std::stop_token&)> job) {
  if (commit_) {
    news_ = true;
    commit();
    return;
  }
  held_outcomes_.emplace();
  step_ = pool.run_borrowing(std::move(job), [this](std::future<Continuation> next) {
    finish_step([&] { next.get()(); });
  });
}

// At the start, since people change files too, and with the result of each call that may have.
void Driver::record_files() {
  inbox_is_read_ = false;
  if (world_.commit_root_files) {
    step_ = world_.commit_root_files([this] { finish_step([] {}); });
  }
  if (!world_.changed_files) {
    return;
  }
  // Encoding the event of a large workspace takes long too. The job can do that unless an action
  // runs, which might read the session meanwhile.
  const bool is_alone = running_.empty();
  lend_journal(*world_.pool, [this, is_alone](const std::stop_token& stop) -> Continuation {
    try {
      auto record_changes = [this, changes = world_.changed_files(stop)]() mutable {
        if (changes) {
          record({*std::exchange(changes, {})});
        }
      };
      if (is_alone) {
        record_changes();
      }
      return record_changes;
    } catch (const Shortage&) {
      // The result of the call that has just ended waits for its files.
      return [this] {
        files_may_differ_ = true;
        step_ = world_.loop->after(shortage_pause, [this] { finish_step([] {}); });
      };
    }
  });
}

void Driver::read_inbox() {
  inbox_is_read_ = true;
  const auto take_in = [this](const std::vector<InboxEntry>& inbox) {
    for (Entry& entry : journal_->record_inbox(inbox, wall_clock())) {
      // Here, since a message right behind it has the session running again by the next commit.
      if (std::holds_alternative<Cancelled>(entry.event)) {
        std::erase_if(running_, [this](const auto& action) {
          const auto& [kind, id] = action.first;
          const Call* call = kind == Slot::Kind::call ? find_call(*session_, id) : nullptr;
          return call == nullptr || !is_running(*call);  // An undo lets some calls finish.
        });
      }
      unreported_.push_back(std::move(entry));
    }
  };
  step_ = world_.store_pool->run_borrowing(
      [journal = journal_] { return journal->store().inbox(journal->owner()); },
      [this, take_in](std::future<std::vector<InboxEntry>> inbox) {
        finish_step([&] { take_in(inbox.get()); });
      });
}

bool Driver::may_decide() const {
  return !winding_down_ && std::ranges::none_of(running_, [](const auto& action) {
    return action.first.kind >= Slot::Kind::request;
  });
}

bool Driver::is_ledger_remote(const Call& call) const {
  return journal_->store().is_shared() && effect_of(*session_, call) == Effect::once;
}

// Null if deciding is quick enough for the event loop. Writing a large message into a request is
// not, though later requests only copy it.
Pool* Driver::pool_to_decide_on() const {
  constexpr std::size_t bytes_a_token = 3;
  const std::vector<Message>& messages = session_->context.window.messages;
  if (!messages.empty() && messages.back().tokens * bytes_a_token > large_text_bytes) {
    return world_.pool;
  }
  const auto asks_database = [this](const Call& call) {
    return call.state == CallState::proposed && is_ledger_remote(call);
  };
  return std::ranges::any_of(session_->calls.open, asks_database) ? world_.store_pool : nullptr;
}

// Decides until there is nothing more to record, and then commits.
void Driver::decide_all() {
  if (!session_->context.summarizing) {
    running_.erase({Slot::Kind::summary});
  }
  bool has_looked = false;  // Looking takes system calls, so once is enough.
  for (bool more = may_decide(); more;) {
    const bool between_turns = !session_->conversation.in_turn && session_->calls.open.empty();
    if (between_turns && !has_looked && world_.is_outdated()) {
      break;
    }
    // A long list can be skipped without one call, and other sessions need the loop too.
    if (constexpr std::size_t most_events = 1000; unreported_.size() >= most_events) {
      news_ = true;
      break;
    }
    has_looked = has_looked || between_turns;
    if (Pool* pool = pool_to_decide_on()) {
      lend_journal(*pool, [this](const std::stop_token&) -> Continuation {
        return [this, decision = decide(*session_, journal_->ledger(), writer_)]() mutable {
          if (!winding_down_ && take(std::move(decision))) {
            decide_all();
          } else {
            commit();
          }
        };
      });
      return;
    }
    Decision decision = decide(*session_, journal_->ledger(), writer_);
    // A running action may read the session, so that must not change on another thread.
    if (running_.empty() && decision.actions.empty() && !decision.events.empty() &&
        journal_->reads_to_record(decision.events.front())) {
      lend_journal(*world_.pool, [this, decision](const std::stop_token&) -> Continuation {
        record(decision.events);
        return [this] { decide_all(); };
      });
      return;
    }
    more = take(std::move(decision));
  }
  commit();
}

// Returns whether there may be more to decide now.
bool Driver::take(Decision decision) {
  for (Action& action : decision.actions) {
    if (std::optional<Event> answer = answer_at_once(action)) {
      decision.events.push_back(std::move(*answer));
    } else {
      due_.push_back(std::move(action));
    }
  }
  const bool has_events = !decision.events.empty();
  const auto* asked = has_events ? std::get_if<ApprovalAsked>(&decision.events.back()) : nullptr;
  const std::string waiter = asked != nullptr && asked->hold == Hold::event ? asked->call : "";
  record(std::move(decision.events));
  // Its signal may have come early, and then the session must not stop.
  if (!waiter.empty()) {
    take_signal(*find_call(*session_, waiter));
    return may_decide();
  }
  return has_events;
}

void Driver::commit() {
  set_alarm();
  if (!commit_ && !journal_->has_changes()) {
    report(std::exchange(awaiting_files_, {}));
    start_due(true);
    return;
  }
  // So that reports are at most two commits behind.
  const bool must_report = !commit_ && is_report_overdue();
  if (!commit_) {
    begin_commit();
  }
  start_due(false);
  if (must_report || !may_go_ahead()) {
    await_commit();
  }
}

// The observer must see the session as stored, so one that has gone ahead is reported later.
void Driver::begin_commit() {
  const auto go_on = [this, waiters = std::exchange(awaiting_files_, {})] {
    if (!journal_->has_changes()) {
      report(waiters);
      start_due(true);
    } else if (due_.empty() && status_of(*session_) == Status::running) {
      news_ = true;
    } else {
      commit();
    }
  };
  commit_ = world_.committer->commit(*journal_, [this, go_on](const std::exception_ptr& failure) {
    commit_.reset();
    finish_step([&] {
      if (failure) {
        std::rethrow_exception(failure);
      }
      go_on();
    });
  });
}

bool Driver::is_report_overdue() const {
  return !unreported_.empty() && unreported_.front().seq <= journal_->committed();
}

// Whether rounds may be taken during a commit. A program waits for each report.
bool Driver::may_go_ahead() const {
  return !running_.empty() && due_.empty() && !news_ && !agent().is_program &&
         session_->conversation.phase != Phase::asking &&
         std::ranges::none_of(session_->calls.open, [this](const Call& call) {
           return is_running(call) && (call.state != CallState::running || needs_commit(call));
         });
}

void Driver::await_commit() {
  held_outcomes_.emplace();
  step_ = commit_;
}

void Driver::report(const Waiters& waiters) {
  for (const Entry& entry : std::exchange(unreported_, {})) {
    observer_.on_entry(*session_, entry);
    if (const auto* stop = std::get_if<Stopped>(&entry.event);
        stop != nullptr && stop->cause == StopCause::outage) {
      log_warning(fmt::format("session {} sleeps for {}: {}", journal_->id(),
                              format_duration(stop->sleep), stop->reason));
    }
    if (const auto text = held_text_.extract(entry.seq); text && !text.mapped().empty()) {
      observer_.on_text(text.mapped());
    }
  }
  for (const auto& waiter : waiters) {
    if (const auto done = waiter.lock()) {
      (*done)();
    }
  }
}

void Driver::start_due(bool is_durable) {
  if (session_->lifecycle.run_state.status != Status::running) {
    running_.clear();
    due_.clear();
  }
  if (!due_.empty()) {
    journal_->store().confirm(journal_->owner());
  }
  std::vector<std::string> to_rule_on;
  for (Action& action : std::exchange(due_, {})) {
    const auto* run = std::get_if<RunCall>(&action);
    if (!is_durable && needs_commit(action)) {
      due_.push_back(std::move(action));
    } else if (run != nullptr && is_ledger_remote(*find_call(*session_, run->call))) {
      to_rule_on.push_back(run->call);
    } else if (!winding_down_ || run != nullptr) {
      // A call that is recorded as started and never runs would be left in doubt.
      std::visit([this](auto& chosen) { start(std::move(chosen)); }, action);
    }
  }
  if (!to_rule_on.empty()) {
    start_after_ruling(to_rule_on);
  }
  // Some actions have their outcome at once.
  news_ = news_ || (is_durable && !unreported_.empty());
}

void Driver::record(std::vector<Event> events) {
  for (Event& event : events) {
    unreported_.push_back(journal_->record(std::move(event), wall_clock()));
  }
}

// A job records a large outcome, once the commit is over. It cannot while an action runs, which
// might read the session meanwhile, and a result must not wait for another call to become durable.
void Driver::record_or_hold(Outcome outcome, std::size_t bytes) {
  const bool takes_job = bytes > large_text_bytes && running_.empty() && !step_;
  if (takes_job && commit_) {
    await_commit();
  }
  if (held_outcomes_) {
    held_outcomes_->push_back({std::move(outcome), bytes});
  } else if (takes_job) {
    lend_journal(*world_.pool, [this, outcome = std::move(outcome)](const std::stop_token&) {
      record(outcome());
      return Continuation([] {});
    });
  } else {
    record(outcome());
  }
}

// The arguments are copies, since the action's handle may own the originals.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Driver::conclude(Slot slot, Outcome outcome, std::size_t bytes) {
  running_.erase(slot);
  news_ = true;
  guarded([&] { record_or_hold(std::move(outcome), bytes); });
}

}  // namespace perdure
