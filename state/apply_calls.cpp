// What the events in the life of a call do.

#include <algorithm>

#include "state/transitions.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t remembered_effects = 20;
constexpr std::size_t remembered_answers = 8;

Call& call_named(Session& s, const std::string& id) {
  return *std::ranges::find(s.calls.open, id, &Call::id);
}

// The attempt that it was for is over, so the next starts from the beginning, with the answers.
void drop_continuation(Call& call) {
  if (!call.elicitations.empty()) {
    call.elicitations.back().continuation.clear();
  }
}

std::string canonical_arguments(const Call& call) {
  return canonical(parse_json(call.arguments).value_or(call.arguments));
}

void keep_answers(Session& s, Call call) {
  std::vector<Call>& answered = s.calls.answered;
  call.finished_at = s.seq;
  drop_continuation(call);
  std::erase_if(call.elicitations, [](const Elicitation& asked) { return asked.declined; });
  if (!call.elicitations.empty()) {
    answered.push_back(std::move(call));
  }
  if (answered.size() > remembered_answers) {
    answered.erase(answered.begin());
  }
}

// They serve one repeat, which only a person lets start, by approving it or by settling the doubt.
// Those that came in a bundle serve none.
void take_answers(Session& s, Call& call) {
  const auto earlier = std::ranges::find_if(s.calls.answered, [&](const Call& other) {
    return other.finished_at > s.provenance.imported_at && other.tool == call.tool &&
           canonical_arguments(other) == canonical_arguments(call);
  });
  if (earlier != s.calls.answered.end() && call.elicitations.empty()) {
    call.elicitations = std::move(earlier->elicitations);
    s.calls.answered.erase(earlier);
  }
}

void note_decision(Session& s) {
  s.lifecycle.run_state.decided = awaits_decision(s.lifecycle.run_state);
}

void remember_effect(Session& s, const Call& call, Outcome outcome) {
  std::vector<CompletedEffect>& recent = s.calls.recent_effects;
  recent.push_back({call.id, call.tool + " " + brief(call.arguments, 160), outcome, s.seq,
                    call.origin == Origin::model ? s.conversation.last_reply : 0});
  if (recent.size() > remembered_effects) {
    recent.erase(recent.begin());
    ++s.calls.older_effects;
  }
}

// The first line of the output is the same for all, and the rest says what went wrong.
void leave_in_doubt(Session& s, const Call& call, std::string_view output) {
  const std::string_view cause = trim(output.substr(std::min(output.find('\n'), output.size())));
  s.calls.in_doubt.push_back({.id = call.id,
                              .tool = call.tool,
                              .arguments = call.arguments,
                              .origin = call.origin,
                              .step = call.step,
                              .state = CallState::in_doubt,
                              .detail = brief(tail(cause, 300), 300),
                              .effect = call.effect,
                              .finished_at = s.seq,
                              .item = call.item,
                              .attempt = call.attempt,
                              .undoes = call.undoes});
}

void settle_doubt(Session& s, const Settled& e) {
  const Call subject = *find_in_doubt(s, e.call);
  if (subject.origin == Origin::model) {
    s.calls.settlements.push_back({subject, e});
  } else if (e.happened) {
    end_item(s, subject, {e.call, Outcome::succeeded, e.result});
  } else {
    put_back(s, subject);
  }
  std::erase_if(s.calls.in_doubt, [&](const Call& call) { return call.id == e.call; });
  std::erase_if(s.calls.answered,
                [&](const Call& call) { return e.happened && call.id == e.call; });
  // The ledger rules on these calls again.
  for (Call& call : s.calls.open) {
    if (call.state == CallState::waiting && call.hold == Hold::in_doubt &&
        (e.happened || !call.gated) &&
        std::ranges::count(call.precedents, e.call, &Precedent::call) > 0) {
      release(call, Veto::none);
    }
  }
  note_decision(s);
  for (CompletedEffect& made : s.calls.recent_effects) {
    if (made.call == e.call) {
      made.outcome = e.happened ? Outcome::succeeded : Outcome::failed;
    }
  }
}

}  // namespace

void end_wait(Call& call, CallState next) {
  call.state = next;
  call.delay = call.due_at = call.wait_length = 0;
  call.events.clear();
}

void release(Call& call, Veto veto) {
  if (call.state == CallState::waiting) {
    end_wait(call, CallState::proposed);
  }
  call.veto = veto;
  call.detail.clear();
}

void unpause(Session& s) {
  for (Call& call : s.calls.open) {
    call.is_woken = false;
    if (awaits_subagent(call)) {
      end_wait(call, CallState::interrupted);
    } else if (awaits_login(call) || (is_failed_undo(call) && !call.gated)) {
      release(call, Veto::none);
    }
  }
}

void wake_subagent(Session& s, const std::string& call) {
  Call& paused = call_named(s, call);
  end_wait(paused, CallState::interrupted);
  paused.is_woken = true;
}

void forget_answers(Call& call) {
  if (is_half_done(call)) {
    call.state = CallState::interrupted;
  }
  call.elicitations.clear();
}

void on(Session& s, const Cancelled& e) {
  s.calls.answered.clear();
  s.lifecycle.outage_since = 0;
  std::erase_if(s.conversation.queue, is_from_user);
  if (e.undo && has_anything_to_undo(s)) {
    cancel_and_undo(s);
    return;
  }
  interrupt(s);
  unpause(s);
  for (Call& call : s.calls.open) {
    release(call, Veto::cancelled);
  }
  s.lifecycle.run_state = {.status = Status::cancelled};
}

void on(Session& s, const ApprovalAsked& e) {
  Call& call = call_named(s, e.call);
  // A new reason to ask a person does not give more time.
  if (!awaits_person(call) || call.due_at == 0) {
    limit_wait(s, call, e.limit);
  }
  if (e.hold == Hold::event) {
    call.events = {e.detail};
  }
  if (e.hold > Hold::answer && call.origin == Origin::model) {
    ++s.usage.counters.waits;
  }
  call.state = CallState::waiting;
  call.hold = e.hold;
  call.gated = e.gated;
  call.is_unasked = call.origin == Origin::program;
  call.detail = e.detail;
  for (const std::string& earlier : e.precedents) {
    std::erase_if(call.precedents, [&](const Precedent& known) { return known.call == earlier; });
    call.precedents.push_back({earlier, s.seq});
  }
}

void on(Session& s, const Approved& e) {
  Call& call = call_named(s, e.call);
  release(call, Veto::none);
  call.approved_at = e.seen > 0 ? e.seen : s.seq;
  if (!e.arguments.empty()) {
    // The model's reply stays as it was sent, so it has to be told.
    if (call.origin == Origin::model) {
      s.conversation.queue.push_back(
          {Notice::call_edited, {}, call.tool, call.arguments, e.arguments});
    }
    call.arguments = e.arguments;
  }
  note_decision(s);
}

void on(Session& s, const Elicited& e) {
  Call& call = call_named(s, e.call);
  call.state = CallState::waiting;
  call.hold = Hold::answer;
  call.elicitations.push_back(e.question);
  if (const Tool* tool = find_tool(s.config.agent, call.tool)) {
    limit_wait(s, call, tool->approval_deadline);
  }
}

void on(Session& s, const Answered& e) {
  Call& call = call_named(s, e.call);
  if (is_elicited(call)) {
    call.elicitations.back().answer = e.text;
    call.elicitations.back().declined = false;
  } else {
    call.settled_result = e.text;
  }
  release(call, Veto::none);
  note_decision(s);
}

void on(Session& s, const CallPaused& e) {
  Call& call = call_named(s, e.call);
  call.state = CallState::waiting;
  call.hold = e.at_limit ? Hold::subagent_at_limit : Hold::subagent;
  if (e.failed) {
    call.hold = Hold::subagent_failed;
  } else if (e.waits.is_asleep) {
    call.hold = Hold::subagent_asleep;
  }
  call.detail = e.reason;
  limit_wait(s, call,
             e.waits.wake_at > 0 ? std::max<Milliseconds>(e.waits.wake_at - s.updated, 1) : 0);
  call.events = e.waits.events;
  // A subagent that stops to wait has stored all that it took. One that was ended may not have.
  if (e.waits != SubagentWaits()) {
    forget_taken_signals(s, e.call);
  }
}

void on(Session& s, const TimeUp& e) {
  Call& call = call_named(s, e.call);
  if (e.deadline) {
    // An investigation finds out what the attempt or the subagent has done.
    if (call.state == CallState::running ||
        (call.started_at != 0 && find_subagent(s.config.agent, call.tool) != nullptr)) {
      end_wait(call, CallState::interrupted);
      call.lost_output = "It was ended at its deadline.";
    }
    release(call, Veto::overdue);
  } else if (is_elicited(call)) {
    call.elicitations.back().declined = true;  // The server is told, and says how the call ends.
    release(call, Veto::none);
  } else {
    release(call, call.delay > 0 ? Veto::none : Veto::expired);
  }
}

void on(Session& s, const Denied& e) {
  Call& call = call_named(s, e.call);
  if (is_elicited(call)) {
    // The server is told, and says how the call ends.
    call.elicitations.back().declined = true;
    call.elicitations.back().answer = e.reason;
    release(call, Veto::none);
  } else {
    release(call, Veto::denied);
    call.detail = e.reason;
  }
  note_decision(s);
}

void on(Session& s, const Reviewed& e) {
  if (e.call.empty()) {
    s.conversation.review = e.objection;
    return;
  }
  Call& call = call_named(s, e.call);
  call.review = e.objection;
  call.gated = call.gated || !e.objection.empty();
}

void on(Session& s, const CallStarted& e) {
  Call& call = call_named(s, e.call);
  end_wait(call, CallState::running);
  call.started_at = s.updated;
  call.has_failed = false;
  const Tool& tool = *find_tool(s.config.agent, call.tool);
  call.effect = std::max(call.effect, tool.effect);
  call.timeout = std::max(call.timeout, tool.timeout);
  take_answers(s, call);
}

void on(Session& s, const CallWithdrawn& e) { call_named(s, e.call).state = CallState::proposed; }

void on(Session& s, const CheckBegan& e) { end_wait(call_named(s, e.call), CallState::checking); }

void on(Session& s, const CheckEnded& e) {
  Call& call = call_named(s, e.call);
  call.state = CallState::proposed;
  call.checks.push_back(e);
}

void on(Session& s, const CallLost& e) {
  Call& call = call_named(s, e.call);
  call.state = CallState::interrupted;
  call.lost_output = e.output;
  call.has_failed = e.failed;
  ++call.losses;
}

void on(Session& s, const InvestigationBegan& e) {
  call_named(s, e.call).state = CallState::investigating;
}

void on(Session& s, const CallCleared& e) {
  Call& call = call_named(s, e.call);
  call.state = CallState::proposed;
  call.may_have_happened = e.may_have_happened;
  if (must_be_repeated(s, call)) {
    call.veto = Veto::none;
  }
  drop_continuation(call);
}

void on(Session& s, const CallFinished& e) {
  const Call call = call_named(s, e.call);
  std::erase_if(s.calls.open, [&](const Call& open) { return open.id == e.call; });
  forget_taken_signals(s, e.call);
  if (call.effect == Effect::once && e.outcome != Outcome::not_run) {
    remember_effect(s, call, e.outcome);
  }
  s.work.turns_due += call.origin == Origin::program ? 1 : 0;
  if (find_subagent(s.config.agent, call.tool) != nullptr) {
    add_to_totals(s, e.usage);
  } else {
    spend(s, e.usage);
  }
  if (e.outcome == Outcome::unknown) {
    leave_in_doubt(s, call, e.output);
    keep_answers(s, call);
  }
  if (call.origin == Origin::model) {
    s.usage.counters.this_turn +=
        checksum(e.output, checksum(call.tool + canonical_arguments(call)));
  }
  end_item(s, call, e);
}

void on(Session& s, const Settled& e) {
  if (find_in_doubt(s, e.call) != nullptr) {
    settle_doubt(s, e);
    return;
  }
  Call& call = call_named(s, e.call);
  call.state = CallState::proposed;
  call.may_have_happened = false;
  drop_continuation(call);
  call.settled_result = e.happened ? std::optional(e.result) : std::nullopt;
}

}  // namespace perdure
