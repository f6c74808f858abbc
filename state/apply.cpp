// apply(), and what the events of a session's life, work and conversation do.

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "state/transitions.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds last_time = 253'402'300'799'999;  // The end of the year 9999.

Refusal validate_entry(const Session& s, const Entry& entry) {
  if (entry.seq != s.seq + 1) {
    return "it is out of sequence";
  }
  return entry.time < 0 || entry.time > last_time ? "its time is no date"
                                                  : validate_event(s, entry.event);
}

MessageAdded announcement(const std::string& pin) {
  return {Speaker::runtime, describe_pins({{pin}})};
}

// What was folded under other settings may belong in the prompt under these.
void start_over(Session& s, const char* reason) {
  if (s.window.folded != s.window.pruned) {
    s.window.unfold_due = reason;
  }
}

// The time up to the outcome of an action, or up to an event in the middle of one. Any other event
// follows one at once, or follows a stop or a crash, however much later.
Milliseconds time_at_work(const Session& s, const Entry& entry) {
  constexpr std::array outcomes = {ModelReplied::type, CallFinished::type, CallLost::type,
                                   CallPaused::type,   CallCleared::type,  Summarized::type,
                                   FellBack::type,     ToolsListed::type,  Consulted::type};
  constexpr std::array after_a_crash = {Stopped::type, Imported::type};
  const std::string_view type = type_of(entry.event);
  const bool is_acting =
      s.phase == Phase::asking || std::ranges::count(s.calls, Stage::started, &Call::stage) > 0;
  const bool counts =
      s.agent.limits.time > 0 && (is_acting ? std::ranges::count(after_a_crash, type) == 0
                                            : std::ranges::count(outcomes, type) > 0);
  return counts ? std::max(entry.time, s.updated) - s.updated : 0;
}

void remember_request(Session& s, const std::string& key) {
  constexpr std::size_t most = 64;
  if (!key.empty()) {
    s.request_keys.push_back(key);
  }
  if (s.request_keys.size() > most) {
    s.request_keys.erase(s.request_keys.begin());
  }
}

Phase phase_after(const ModelReplied& reply) {
  if (!reply.calls.empty()) {
    return Phase::calling;
  }
  if (reply.finish != Finish::complete) {
    return reply.finish == Finish::cut_off ? Phase::cut_off : Phase::refused;
  }
  return trim(reply.text).empty() ? Phase::empty : Phase::answered;
}

// The life of a session.

void on(Session& s, const Began& e) { s.origin = e; }
void on(Session& s, const WorkspaceSet& e) {
  s.workspace = e;
  s.placed_here = e.named;
  s.files.directory = 0;
}

void on(Session& s, const WorkspaceSeen& e) { s.files.directory = e.identity; }

// Every request starts with the role and the tools, so the knowledge zone may as well be new too.
void note_new_agent(Session& s, bool other_model, bool other_settings) {
  s.gauge = other_model ? TokenAccounting() : s.gauge;
  s.gauge.role.current = false;
  s.window.broke = Break::role;
  if (s.first_user_message > 0) {
    s.window.gather_due = "the agent changed";
  }
  if (other_model || other_settings) {
    start_over(s, "the agent changed");
  }
}

void on(Session& s, const AgentSet& e) {
  const ContextSettings before = context_settings(s);
  const bool other_model = s.agent.model != e.agent.model;
  if (s.agent.servers != e.agent.servers) {
    s.listed.clear();
  }
  note_scopes(s, e);
  s.agent = e.agent;
  s.role = e.role;
  s.role_values = e.role_values;
  for (const KeyedEffect& made : e.rekeyed) {
    remember(s, made);
  }
  note_new_agent(s, other_model, before != context_settings(s));
}

void on(Session& s, const ToolsListed& e) {
  s.listed.push_back(e.server);
  if (!e.changed) {
    return;
  }
  std::vector<Tool>& tools = s.agent.tools;
  std::erase_if(tools, [&](const Tool& tool) { return tool.server == e.server; });
  tools.insert(tools.end(), e.tools.begin(), e.tools.end());
  std::ranges::sort(tools, {}, &Tool::name);
  if (s.turn > 0) {
    note_new_agent(s, false, false);
  }
  s.gauge.role.current = false;
}

void on(Session& s, const FellBack&) {
  fall_back(s.agent);
  ++s.counters.outages;
  s.phase = s.phase == Phase::asking ? Phase::unanswered : s.phase;
  note_new_agent(s, true, false);
}

void renew(Counters& count, Limit limit) {
  count.turns = limit == Limit::turns ? 0 : count.turns;
  count.repeats = limit == Limit::repeats ? 0 : count.repeats;
  count.tokens = limit == Limit::tokens ? 0 : count.tokens;
  count.cost = limit == Limit::cost ? 0 : count.cost;
  count.time = limit == Limit::time ? 0 : count.time;
}

void on(Session& s, const Resumed&) {
  interrupt(s);
  unpause(s);
  if (s.standing.status == Status::failed || s.standing.status == Status::waiting) {
    s.counters.unusable_replies = s.counters.reminders = s.counters.outages = s.gauge.overflows = 0;
    s.counters.answers = s.standing.status == Status::failed ? 0 : s.counters.answers;
    s.phase = s.phase == Phase::refused ? Phase::empty : s.phase;
  }
  renew(s.counters, s.standing.limit);
  for (Step& step : s.plan.steps) {
    step.failure.clear();
  }
  // Servers may have been restarted, with another window or other tools.
  s.gauge.probed = false;
  s.listed.clear();
  s.standing = {};
}

void on(Session& s, const Imported& e) {
  interrupt(s);
  s.trusted = s.moved = s.placed_here = false;
  s.imported_at = s.seq;
  s.files.directory = 0;
  s.origin.nonce = e.nonce;
  for (Call& call : s.calls) {
    if (call.started_at != 0) {
      call.started_at = s.updated;  // The other machine's clock says nothing here.
    }
    // The source keeps the right to run it.
    if (e.copy && (effect_of(s, call) == Effect::once || call.approved_at > 0)) {
      call.gated = call.copied = true;
      call.approved_at = 0;
    }
  }
}

void on(Session& s, const Moved&) { s.moved = true; }

void on(Session& s, const Reclaimed& e) {
  s.moved = false;
  s.origin.nonce = e.nonce;
}

void on(Session& s, const Forked& e) {
  s.parent = e.parent;
  s.noting.after = s.seq;
  s.origin.nonce = e.nonce;
  s.trusted = e.trusted;
  s.imported_at = e.trusted ? s.imported_at : s.seq;
}

void on(Session& s, const FilesRecorded& e) {
  s.files = {s.seq, e.count, e.bytes, e.left_out, s.files.directory};
}
void on(Session&, const Quoted&) {}

void on(Session& s, const Trusted& e) {
  s.trusted = true;
  s.distrusts_bundle = !e.calls;
  if (!e.calls) {
    s.noting.after = s.seq;
    s.noting.unnoted.clear();
    for (Call& call : s.calls) {
      call.gated = true;
      call.approved_at = 0;
    }
  }
}

void on(Session& s, const Stopped& e) {
  interrupt(s);
  s.standing = e;
}

// The work context.

void on(Session& s, const StepsPlanned& e) {
  add_steps(s.plan, e.steps, s.seq);
  drop_steps(s.plan, e.dropped);
  std::ranges::stable_partition(s.plan.steps, [&](const Step& step) { return step.id != e.last; });
}

void on(Session& s, const StepCompleted& e) {
  complete(s.plan, e.id, e.result, s.seq);
  s.counters.reminders = 0;
  std::erase_if(s.settlements, [&](const Settlement& told) { return told.subject.step == e.id; });
  // The latest reply stays, with its results: the model has not seen those yet. So does all else if
  // it holds the work of steps still open, which a model that lost sight of it would do again.
  s.worked_ahead = s.worked_ahead && !open_step_ids(s.plan).empty();
  const Seq end = std::max(s.last_reply, s.last_user_message + 1);
  s.prunable = Span{s.worked_ahead ? end : s.last_user_message + 1, end - 1};
}

void on(Session& s, const VariablesSet& e) { assign(s.variables, e.variables, s.seq); }

void on(Session& s, const Pinned& e) {
  if (is_pinned(s, e.text)) {
    return;
  }
  s.pins.push_back(e);
  // The knowledge zone stays as it is until a fold, so the pin goes just before the next input.
  if (e.by == Pinner::user && s.first_user_message > 0) {
    s.queue.push_back(announcement(e.text));
  }
}

void on(Session& s, const Unpinned& e) {
  std::erase_if(s.pins, [&](const Pinned& pin) { return pin.text == e.text; });
  std::erase(s.queue, announcement(e.text));
  s.window.gather_due = "a pin was removed";
}

// The conversation.

void on(Session& s, const Exchanged&) { s.exchanged_at = s.seq; }

void on(Session& s, const Queued& e) {
  s.queue.push_back(e.message);
  if (e.message.speaker == Speaker::user) {
    s.standing = {};
  }
}

void on(Session& s, const MessageAdded& e) {
  if (!s.queue.empty() && s.queue.front() == e) {
    s.queue.erase(s.queue.begin());
  }
  std::erase_if(s.settlements, [&](const Settlement& x) { return x.subject.call == e.settles; });
  s.phase = Phase::unanswered;
  s.answer.clear();
  if (e.speaker != Speaker::user) {
    return;
  }
  if (s.first_user_message == 0) {
    s.first_user_message = s.seq;
    s.task = brief(e.text, 80);
  }
  s.last_user_message = s.seq;
  s.counters = {.calls = s.counters.calls};
  s.retrieved = false;
  note_message(s, e);
  if (std::exchange(s.override, e.override) != e.override) {
    start_over(s, "the message asks for other settings than the last");
  }
}

// The model's turn.

void on(Session& s, const ModelAsked& e) {
  s.phase = Phase::asking;
  s.account = e.account;
}

void on(Session& s, const ModelReplied& e) {
  ++s.turn;
  s.in_turn = true;
  s.last_reply = s.seq;
  s.phase = phase_after(e);
  s.answer = e.calls.empty() ? e.text : "";
  s.calls_in_reply = e.calls.size();
  for (const ProposedCall& call : e.calls) {
    // Some servers send no text at all for a call without arguments.
    const std::string arguments = trim(call.arguments).empty() ? "{}" : call.arguments;
    s.calls.push_back({.id = call.id, .tool = call.tool, .arguments = arguments});
  }
  if (e.finish != Finish::complete && !e.calls.empty()) {
    s.calls.back().veto = Veto::cut_off;
  }
  spend(s, e.usage);
  if (e.usage.input == 0) {  // A server that reports nothing must not lift the limit.
    s.counters.tokens += s.account.role + s.account.knowledge + s.account.history;
  }
  s.gauge.calibration = e.calibration;
  s.gauge.overflows = 0;
  s.window.broke = Break::none;

  Counters& count = s.counters;
  ++count.turns;
  count.calls += std::ssize(e.calls);
  count.outages = 0;
  count.answers += s.phase == Phase::answered && open_step_ids(s.plan).empty() ? 1 : 0;
  count.unusable_replies =
      s.phase == Phase::empty || s.phase == Phase::cut_off ? count.unusable_replies + 1 : 0;
  if (s.phase == Phase::answered && !open_step_ids(s.plan).empty()) {
    ++count.reminders;
    s.worked_ahead = !s.deeds.empty() && !contains(s.window.pruned, s.deeds.back().ref);
  }
}

void on(Session& s, const TurnEnded&) {
  s.in_turn = false;
  if (s.turn % turns_per_snapshot == 0) {
    s.snapshot_point = s.seq;
  }
  Counters& count = s.counters;
  const int run = count.this_turn == count.last_turn ? count.repeats + 1 : 1;
  count.repeats = s.calls_in_reply == 0 ? 0 : run;
  count.last_turn = std::exchange(count.this_turn, 0);
}

}  // namespace

void interrupt(Session& s) {
  for (Call& call : s.calls) {
    if (call.stage == Stage::started || call.stage == Stage::investigating) {
      call.stage = Stage::interrupted;
    }
  }
  if (s.phase == Phase::asking) {
    s.phase = Phase::unanswered;
  }
  s.summarizing = false;
}

void spend(Session& s, const Usage& usage) {
  s.usage = s.usage + usage;
  s.counters.tokens += usage.input + usage.output;
  s.counters.cost = (Usage{.cost = s.counters.cost} + usage).cost;
}

void apply(Session& session, const Entry& entry) {
  if (const Refusal refusal = validate_entry(session, entry)) {
    throw Error(Error::Kind::damaged,
                fmt::format("event {} ({}) cannot follow event {}: {}", entry.seq,
                            type_of(entry.event), session.seq, *refusal));
  }
  session.seq = entry.seq;
  session.counters.time = std::min(session.counters.time + time_at_work(session, entry), last_time);
  session.updated = entry.time;
  std::visit(
      [&](const auto& event) {
        if constexpr (requires { event.key; }) {
          remember_request(session, event.key);
        }
        on(session, event);
      },
      entry.event);
  if (std::optional<Message> message = message_of(session.window, entry)) {
    session.gauge.fresh.current = false;
    session.window.messages.push_back(std::move(*message));
  }
}

}  // namespace perdure
