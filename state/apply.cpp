// apply(), and what the events of a session's life, work and conversation do.

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "state/transitions.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Refusal validate_entry(const Session& s, const Entry& entry) {
  if (entry.seq != s.seq + 1) {
    return "it is out of sequence";
  }
  return entry.time < 0 || entry.time > last_time ? "its time is no date"
                                                  : validate_event(s, entry.event);
}

// What was folded under other settings may belong in the prompt under these.
void start_over(Session& s, Refresh reason) {
  if (s.context.window.folded != s.context.window.pruned) {
    s.context.window.unfold_due = reason;
  }
}

// The time up to the outcome of an action, or up to an event in the middle of one. Any other event
// follows one at once, or follows a stop or a crash, however much later.
Milliseconds time_at_work(const Session& s, const Entry& entry) {
  constexpr std::array outcomes = {ModelReplied::type, CallFinished::type, CallLost::type,
                                   CallPaused::type,   Elicited::type,     CallCleared::type,
                                   Summarized::type,   FellBack::type,     ToolsListed::type,
                                   Consulted::type,    CheckEnded::type};
  constexpr std::array after_a_crash = {Stopped::type, Imported::type};
  const std::string_view type = type_of(entry.event);
  const bool is_acting = s.conversation.phase == Phase::asking ||
                         std::ranges::count(s.calls.open, CallState::running, &Call::state) > 0;
  const bool counts =
      s.config.agent.limits.time > 0 && (is_acting ? std::ranges::count(after_a_crash, type) == 0
                                                   : std::ranges::count(outcomes, type) > 0);
  return counts ? std::max(entry.time, s.updated) - s.updated : 0;
}

void remember_request(Session& s, const std::string& key) {
  constexpr std::size_t most = 64;
  if (!key.empty()) {
    s.lifecycle.request_keys.push_back(key);
  }
  if (s.lifecycle.request_keys.size() > most) {
    s.lifecycle.request_keys.erase(s.lifecycle.request_keys.begin());
  }
}

template <class Choice>
void remember_decision(Session& s, const Choice& event) {
  constexpr std::size_t most = 20;
  PastDecision decision{.kind = std::string(Choice::type), .by = event.decided_by, .at = s.updated};
  if constexpr (requires { event.call; }) {
    const Call* open = find_call(s, event.call);
    decision.call = event.call;
    decision.tool = (open != nullptr ? open : find_in_doubt(s, event.call))->tool;
  }
  if constexpr (requires { event.happened; }) {
    decision.happened = event.happened;
  }
  s.calls.decisions.push_back(std::move(decision));
  if (s.calls.decisions.size() > most) {
    s.calls.decisions.erase(s.calls.decisions.begin());
  }
}

// Call it before the event has changed the session.
void follow_run(Lifecycle& life, const Event& event) {
  constexpr std::array beginnings = {ModelAsked::type,    CallStarted::type,
                                     SummaryBegan::type,  CheckBegan::type,
                                     ProgramCalled::type, InvestigationBegan::type};
  const std::string_view type = type_of(event);
  if (std::ranges::count(beginnings, type) > 0) {
    life.if_abandoned = StopCause::none;
  } else if (life.run_state.status != Status::running) {
    life.if_abandoned = StopCause::queued;
  }
  const auto* stopped = std::get_if<Stopped>(&event);
  if (type != Queued::type && type != Withdrawn::type &&
      (stopped == nullptr || stopped->cause != StopCause::queued)) {
    life.before_message.reset();
  }
}

// A guess at the window may rest on one stray refusal, so it is tested again this often.
constexpr int turns_per_guess = 10;

Phase phase_after(const ModelReplied& reply) {
  if (reply.finish == Finish::refused) {
    return Phase::refused;
  }
  if (!reply.calls.empty()) {
    return Phase::calling;
  }
  if (reply.finish == Finish::cut_off) {
    return Phase::cut_off;
  }
  if (reply.finish == Finish::unclear) {
    return Phase::unclear;
  }
  return trim(reply.text).empty() ? Phase::empty : Phase::answered;
}

// The life of a session.

// Later calls get other ids than the source's do. Those up to number `calls` stay its own.
void renew_nonce(Provenance& provenance, const std::string& nonce, std::int64_t calls) {
  provenance.lineage.push_back({std::exchange(provenance.origin.nonce, nonce), calls});
}

void on(Session& s, const Began& e) {
  s.provenance.origin = e;
  s.provenance.family = e.family.empty() ? e.nonce : e.family;
}

void on(Session& s, const WorkspaceSet& e) {
  s.config.workspace = e;
  s.config.placed_here = e.named;
  s.work.files.directory = 0;
}

void on(Session& s, const WorkspaceSeen& e) { s.work.files.directory = e.identity; }

// Every request starts with the role and the tools, so the knowledge zone may as well be new too.
void note_new_agent(Session& s, bool other_model, bool other_settings) {
  if (other_model) {
    s.context.accounting = {};
  }
  s.context.accounting.role.current = false;
  s.context.window.broke = Break::role;
  if (s.conversation.first_user_message > 0) {
    s.context.window.gather_due = Refresh::agent_changed;
  }
  if (other_model || other_settings) {
    start_over(s, Refresh::agent_changed);
  }
}

void on(Session& s, const AgentSet& e) {
  const ContextSettings before = context_settings(s);
  const bool other_model = s.config.agent.model != e.agent.model;
  if (s.config.agent.servers != e.agent.servers) {
    s.config.listed.clear();
  }
  std::erase_if(s.config.instructions, [&](const ServerInstructions& given) {
    return find_server(e.agent, given.server) == nullptr;
  });
  note_scopes(s, e);
  s.config.agent = e.agent;
  if (e.agent.tools.size() > max_request_tools) {
    std::ranges::sort(s.config.agent.tools, {}, &Tool::name);
  }
  s.config.role = e.role;
  s.config.role_values = e.role_values;
  if (s.conversation.phase == Phase::asking) {
    s.conversation.phase = Phase::unanswered;  // The server refused one of its settings.
  }
  note_new_agent(s, other_model, before != context_settings(s));
}

void on(Session& s, const ToolsListed& e) {
  s.config.listed.push_back(e.server);
  if (!e.changed) {
    return;
  }
  std::vector<Tool>& tools = s.config.agent.tools;
  std::erase_if(tools, [&](const Tool& tool) { return tool.server == e.server; });
  tools.insert(tools.end(), e.tools.begin(), e.tools.end());
  std::ranges::sort(tools, {}, &Tool::name);
  std::vector<ServerInstructions>& instructions = s.config.instructions;
  std::erase_if(instructions, [&](const auto& given) { return given.server == e.server; });
  if (!e.instructions.empty()) {
    instructions.push_back({e.server, e.instructions});
    std::ranges::sort(instructions, {}, &ServerInstructions::server);
  }
  if (s.turn > 0) {
    note_new_agent(s, false, false);
  }
  s.context.accounting.role.current = false;
}

void on(Session& s, const ToolsOffered& e) {
  s.config.agent.offer = e.offer;
  note_new_agent(s, false, false);
}

void on(Session& s, const AgentsMdRead& e) {
  s.config.agents_md = e.text;
  if (s.turn > 0) {
    note_new_agent(s, false, false);
  }
  s.context.accounting.role.current = false;
}

void note_loaded(std::vector<std::string>& names, const std::string& name) {
  constexpr std::size_t most = 12;
  std::erase(names, name);
  names.push_back(name);
  if (names.size() > most) {
    names.erase(names.begin());
  }
}

void on(Session& s, const SkillLoaded& e) { note_loaded(s.config.loaded_skills, e.name); }

void note_outage(Session& s) {
  if (s.lifecycle.outage_since == 0) {
    s.lifecycle.outage_since = s.updated;
  }
}

void on(Session& s, const FellBack& e) {
  if (e.is_outage) {
    note_outage(s);
  }
  fall_back(s.config.agent);
  ++s.usage.counters.outages;
  if (s.conversation.phase == Phase::asking) {
    s.conversation.phase = Phase::unanswered;
  }
  note_new_agent(s, true, false);
}

void renew(Counters& count, Limit limit) {
  count.turns = limit == Limit::turns ? 0 : count.turns;
  count.repeats = limit == Limit::repeats ? 0 : count.repeats;
  count.tokens = limit == Limit::tokens ? 0 : count.tokens;
  count.cost = limit == Limit::cost ? 0 : count.cost;
  count.time = limit == Limit::time ? 0 : count.time;
}

// A guess at the window is tested again by each owner. If the folds that it caused did not save the
// session, size was not the cause, and the turns come back.
void forget_guesses(Session& s) {
  TokenAccounting& accounting = s.context.accounting;
  const bool failed = s.lifecycle.run_state.status == Status::failed;
  if (accounting.suspect > 0 && (failed || accounting.overflows == 0)) {
    accounting.suspect = accounting.ceiling = 0;
    if (accounting.overflows > 0) {
      start_over(s, Refresh::settings_changed);
    }
  }
  if (failed) {
    accounting.largest_accepted = 0;  // The server may have come back with a smaller window.
  }
}

// An outage counts only while something tries to get through it.
void pass_over_idle_time(Session& s) {
  Lifecycle& life = s.lifecycle;
  if (life.outage_since > 0) {
    life.outage_since =
        life.run_state.status == Status::sleeping
            ? life.outage_since + std::max<Milliseconds>(s.updated - life.wake_at, 0)
            : s.updated;
    life.outage_since = std::min(life.outage_since, s.updated);
  }
}

// Servers may have been restarted, with another window or other tools.
void go_on(Session& s) {
  forget_guesses(s);
  pass_over_idle_time(s);
  s.context.accounting.probed = false;
  s.config.listed.clear();
  s.lifecycle.run_state = {};
  s.lifecycle.is_wanted = false;
}

void on(Session&, const ClockSetBack&) {}

void on(Session& s, const Released&) { s.lifecycle.if_abandoned = StopCause::released; }

void on(Session& s, const Woken& e) {
  if (!e.call.empty()) {
    wake_subagent(s, e.call);
  }
  if (s.lifecycle.run_state.status != Status::running) {
    go_on(s);
  }
}

void on(Session& s, const Resumed&) {
  interrupt(s);
  unpause(s);
  const Stopped stop = s.lifecycle.run_state;
  go_on(s);
  if (stop.status == Status::failed || stop.status == Status::waiting) {
    s.usage.counters.unusable_replies = s.usage.counters.reminders = s.usage.counters.outages =
        s.context.accounting.overflows = 0;
    s.usage.counters.answers = stop.status == Status::failed ? 0 : s.usage.counters.answers;
    s.conversation.phase =
        s.conversation.phase == Phase::refused ? Phase::empty : s.conversation.phase;
  }
  renew(s.usage.counters, stop.limit);
  retry_stuck_items(s);
  s.work.turns_due = 0;
}

void on(Session& s, const Imported& e) {
  interrupt(s);
  s.provenance.trust = e.vouched ? Trust::vouched : Trust::unreviewed;
  s.lifecycle.moved = s.config.placed_here = false;
  s.lifecycle.move = {};
  s.provenance.imported_at = s.seq;
  s.work.files.directory = 0;
  renew_nonce(s.provenance, e.nonce, s.usage.counters.calls);
  for (Call& call : s.calls.open) {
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

void on(Session& s, const MoveAsked&) { s.lifecycle.is_wanted = true; }

void on(Session& s, const Moved& e) {
  s.lifecycle.moved = true;
  s.lifecycle.move = e;
}

void on(Session& s, const Reclaimed& e) {
  s.lifecycle.moved = false;
  s.lifecycle.move = {};
  renew_nonce(s.provenance, e.nonce, s.usage.counters.calls);
}

void on(Session& s, const Forked& e) {
  // Only a workflow has open calls between turns. They stay the parent's, so its steps make new
  // ones. An open call may be from before a move, and so have an earlier nonce.
  // A sleep or a wait for an event does nothing, so the fork keeps it, with its timer.
  const auto is_kept = [&](const Call& call) { return is_wait(s, call); };
  renew_nonce(s.provenance, e.nonce, s.usage.counters.calls);
  for (Ancestor& ancestor : s.provenance.lineage) {
    const auto is_inherited = [&](const Call& call) {
      return !is_kept(call) && is_own_call({.lineage = {ancestor}}, call.id);
    };
    while (ancestor.calls > 0 && std::ranges::any_of(s.calls.open, is_inherited)) {
      --ancestor.calls;
    }
  }
  for (const Call& call : s.calls.open | std::views::reverse) {
    if (!is_kept(call)) {
      put_back(s, call);
    }
  }
  std::erase_if(s.calls.open, std::not_fn(is_kept));
  free_taken_signals(s);
  s.provenance.parent = e.parent;
  s.usage.daily = {};
  s.context.memory.after = s.seq;
  if (!e.trusted) {
    s.provenance.trust = Trust::unreviewed;
    s.provenance.imported_at = s.seq;
  }
}

void on(Session& s, const FilesRecorded& e) {
  const std::uint64_t directory = e.directory != 0 ? e.directory : s.work.files.directory;
  s.work.files = {s.seq, e.count, e.bytes, e.left_out, directory, e.left_out_total};
}
void on(Session&, const Quoted&) {}

void on(Session& s, const GraphCheckpointed&) { ++s.work.turns_due; }
void on(Session& s, const GraphWritten&) { ++s.work.turns_due; }
void on(Session& s, const GraphPruned&) { ++s.work.turns_due; }

void on(Session& s, const Trusted& e) {
  const bool is_vouched = s.provenance.trust == Trust::vouched;
  s.provenance.trust = e.calls ? Trust::full : Trust::local_agent;
  if (!e.calls && !is_vouched) {
    s.context.memory.after = s.seq;
    s.context.memory.unnoted.clear();
    for (Call& call : s.calls.open) {
      call.gated = true;
      call.approved_at = 0;
      forget_answers(call);
    }
    for (Undo& undo : s.work.undoing.stack | std::views::join) {
      undo.gated = true;
    }
  }
}

void on(Session& s, const Stopped& e) {
  interrupt(s);
  s.lifecycle.run_state = e;
  if (e.cause == StopCause::outage) {
    s.lifecycle.wake_at = moment_after(s, e.sleep);
    note_outage(s);
    s.usage.counters.outages = 0;  // Each of its models gets another try.
  } else if (e.status != Status::interrupted) {
    s.lifecycle.outage_since = 0;
  }
}

// The work context.

void on(Session& s, const StepsPlanned& e) {
  add_steps(s.work.plan, e.steps, s.seq);
  drop_steps(s.work.plan, e.dropped);
  std::ranges::stable_partition(s.work.plan.steps,
                                [&](const Step& step) { return step.id != e.last; });
  bind_values(s);
}

void on(Session& s, const StepCompleted& e) {
  complete(s.work.plan, e.id, e.result, s.seq);
  s.usage.counters.reminders = 0;
  s.work.turns_due += s.config.agent.model ? 0 : 1;
  // The latest reply stays, with its results: the model has not seen those yet. So does all else if
  // it holds the work of steps still open, which a model that lost sight of it would do again.
  s.work.worked_ahead = s.work.worked_ahead && has_open_steps(s.work.plan);
  const Seq end = std::max(s.conversation.last_reply, s.conversation.last_user_message + 1);
  s.work.prunable = Span{s.work.worked_ahead ? end : s.conversation.last_user_message + 1, end - 1};
}

// In format 1, a model set variables only through these calls, and a step only its `save_as`.
bool could_be_from_run(const Session& s, const Variables& variables) {
  const auto sets_them = [](const Call& call) {
    return call.tool == "set_variables" || call.tool == "complete_step";
  };
  const auto saves_it = [&](const Step& step) {
    return is_open(step) && variables.size() == 1 && step.save_as == variables.front().name;
  };
  return std::ranges::any_of(variables, &Variable::lifted) ||
         std::ranges::any_of(s.calls.open, sets_them) ||
         std::ranges::any_of(s.work.plan.steps, saves_it);
}

void on(Session& s, const VariablesSet& e) {
  const bool by_caller =
      e.by == Setter::unrecorded ? !could_be_from_run(s, e.variables) : e.by == Setter::caller;
  for (Variable variable : e.variables) {
    if (e.by == Setter::run && is_given(s.work, variable.name)) {
      continue;
    }
    variable.given = by_caller && !variable.is_default;
    if (variable.given && variable.name == "user") {
      s.work.user = user_in({variable});
    }
    assign(s.work.variables, {variable}, s.seq);
  }
  bind_values(s);
}

void on(Session& s, const Pinned& e) {
  if (is_pinned(s, e.text)) {
    return;
  }
  s.work.pins.push_back(e);
  // The knowledge zone stays as it is until a fold, so the pin goes just before the next input.
  if (e.by == Pinner::user && s.conversation.first_user_message > 0) {
    s.conversation.queue.push_back({.notice = Notice::pin_added, .subject = e.text});
  }
}

void on(Session& s, const Unpinned& e) {
  std::erase_if(s.work.pins, [&](const Pinned& pin) { return pin.text == e.text; });
  std::erase(s.conversation.queue, QueuedItem{.notice = Notice::pin_added, .subject = e.text});
  s.context.window.gather_due = Refresh::pin_removed;
}

// The conversation.

void on(Session& s, const Exchanged& e) {
  s.conversation.exchanged_at = s.seq;
  for (Call& call : s.calls.open) {
    call.may_have_happened = call.may_have_happened || std::ranges::count(e.given, call.id) > 0;
  }
}

void on(Session& s, const Queued& e) {
  s.conversation.queue.push_back({.message = e.message});
  if (e.message.speaker == Speaker::user) {
    Lifecycle& life = s.lifecycle;
    if (life.run_state.status != Status::running && !life.before_message) {
      life.before_message = life.run_state;
    }
    life.run_state = {};
  }
}

void on(Session& s, const Withdrawn& e) {
  std::vector<QueuedItem>& queue = s.conversation.queue;
  queue.erase(std::ranges::find(queue.rbegin(), queue.rend(), e.message, queued_id).base() - 1);
  if (Lifecycle& life = s.lifecycle;
      life.before_message && std::ranges::none_of(queue, is_from_user)) {
    life.run_state = *life.before_message;
    life.before_message.reset();
  }
}

// The loop delivers the queue in order, and says nothing else of its own while a notice waits.
void take_from_queue(Conversation& conversation, const MessageAdded& message, Seq seq) {
  if (conversation.queue.empty()) {
    return;
  }
  const QueuedItem& next = conversation.queue.front();
  const bool is_notice = message.speaker == Speaker::runtime && message.settles.empty();
  if (next.notice == Notice::none ? next.message != message : !is_notice) {
    return;
  }
  if (next.notice == Notice::pin_added) {
    conversation.announcements.push_back({next.subject, seq});
  }
  conversation.queue.erase(conversation.queue.begin());
}

void on(Session& s, const MessageAdded& e) {
  take_from_queue(s.conversation, e, s.seq);
  std::erase_if(s.calls.settlements,
                [&](const Settlement& x) { return x.subject.id == e.settles; });
  s.conversation.phase = Phase::unanswered;
  s.conversation.answer.clear();
  if (e.speaker != Speaker::user) {
    return;
  }
  if (s.conversation.first_user_message == 0) {
    s.conversation.first_user_message = s.seq;
    s.conversation.task = brief(e.text, 80);
  }
  s.conversation.last_user_message = s.seq;
  s.usage.counters = {.calls = s.usage.counters.calls};
  s.context.retrieved = false;
  note_message(s, e);
  if (s.conversation.override != e.override) {
    s.conversation.override = e.override;
    start_over(s, Refresh::settings_changed);
  }
}

// The model's turn.

void on(Session& s, const ModelAsked& e) {
  s.conversation.phase = Phase::asking;
  s.context.account = e.account;
}

void on(Session& s, const ModelReplied& e) {
  ++s.turn;
  s.conversation.in_turn = true;
  s.conversation.last_reply = s.seq;
  s.conversation.phase = phase_after(e);
  s.conversation.answer = e.calls.empty() ? e.text : "";
  s.conversation.review.reset();
  s.conversation.calls_in_reply = e.calls.size();
  for (const ProposedCall& call : e.calls) {
    // Some servers send no text at all for a call without arguments.
    const std::string arguments = trim(call.arguments).empty() ? "{}" : call.arguments;
    s.calls.open.push_back({.id = call.id, .tool = call.tool, .arguments = arguments});
    if (e.finish == Finish::refused) {
      s.calls.open.back().veto = Veto::refused;
    }
    if (is_deferred(s.config.agent, call.tool)) {
      note_loaded(s.config.loaded_tools, call.tool);
    }
  }
  if (e.finish == Finish::cut_off && !e.calls.empty()) {
    s.calls.open.back().veto = Veto::cut_off;
  }
  spend(s, e.usage);
  if (e.usage.input == 0) {  // A server that reports nothing must not lift the limit.
    s.usage.counters.tokens += size_of(s.context.account);
  }
  s.context.accounting.largest_accepted =
      std::max(s.context.accounting.largest_accepted, size_of(s.context.account));
  s.context.accounting.calibration = e.calibration;
  s.context.accounting.overflows = 0;
  if (s.context.accounting.suspect > 0 && s.turn % turns_per_guess == 0) {
    s.context.accounting.suspect = s.context.accounting.ceiling = 0;
  }
  s.context.window.broke = Break::none;

  Counters& count = s.usage.counters;
  ++count.turns;
  count.calls += std::ssize(e.calls);
  count.outages = 0;
  s.lifecycle.outage_since = 0;
  count.answers += s.conversation.phase == Phase::answered && !has_open_steps(s.work.plan) ? 1 : 0;
  count.unusable_replies =
      s.conversation.phase == Phase::empty || s.conversation.phase == Phase::cut_off
          ? count.unusable_replies + 1
          : 0;
  if (s.conversation.phase == Phase::answered && has_open_steps(s.work.plan)) {
    ++count.reminders;
    s.work.worked_ahead = !s.calls.recent_effects.empty() &&
                          !contains(s.context.window.pruned, s.calls.recent_effects.back().ref);
  }
}

void on(Session& s, const Billed& e) { spend(s, e.usage); }

void on(Session& s, const TurnEnded&) {
  if (!s.conversation.in_turn) {
    ++s.turn;
    --s.work.turns_due;
  }
  s.conversation.in_turn = false;
  if (s.turn % turns_per_snapshot == 0) {
    s.snapshot_point = s.seq;
  }
  Counters& count = s.usage.counters;
  const int run = count.this_turn == count.last_turn ? count.repeats + 1 : 1;
  count.repeats = s.conversation.calls_in_reply == 0 ? 0 : run;
  count.last_turn = std::exchange(count.this_turn, 0);
}

}  // namespace

void interrupt(Session& s) {
  for (Call& call : s.calls.open) {
    call.is_unasked = call.origin == Origin::program;
    if (call.state == CallState::running || call.state == CallState::investigating) {
      call.state = CallState::interrupted;
    } else if (call.state == CallState::checking) {
      call.state = CallState::proposed;
    }
  }
  if (s.conversation.phase == Phase::asking) {
    s.conversation.phase = Phase::unanswered;
  }
  s.context.summarizing = false;
}

void spend(Session& s, const Usage& usage) {
  add_to_totals(s, usage);
  if (usage == Usage()) {
    return;
  }
  DailyUsage& daily = s.usage.daily;
  const std::string& nonce = s.provenance.origin.nonce;
  if (daily.since == 0 || daily.nonce != nonce || daily.first / one_day != s.updated / one_day ||
      daily.agent_name != s.config.agent.name || daily.user != s.work.user) {
    daily = {nonce, s.seq, s.updated, s.updated, s.config.agent.name, s.work.user};
  }
  daily.last = s.updated;
  daily.usage = daily.usage + usage;
}

void add_to_totals(Session& s, const Usage& usage) {
  s.usage.total = s.usage.total + usage;
  s.usage.counters.tokens += usage.input + usage.output;
  s.usage.counters.cost = (Usage{.cost = s.usage.counters.cost} + usage).cost;
}

void apply(Session& session, const Entry& entry) {
  if (const Refusal refusal = validate_entry(session, entry)) {
    throw Error(Error::Kind::damaged,
                fmt::format("event {} ({}) cannot follow event {}: {}", entry.seq,
                            type_of(entry.event), session.seq, *refusal));
  }
  session.seq = entry.seq;
  session.usage.counters.time =
      std::min(session.usage.counters.time + time_at_work(session, entry), last_time);
  follow_clock(session, entry.time);
  session.updated = entry.time;
  follow_run(session.lifecycle, entry.event);
  std::visit(
      [&](const auto& event) {
        if constexpr (requires { event.key; }) {
          remember_request(session, event.key);
        }
        if constexpr (requires { event.decided_by; }) {
          remember_decision(session, event);
        }
        on(session, event);
      },
      entry.event);
  if (std::optional<Message> message = message_of(session.context.window, entry)) {
    session.context.accounting.fresh.current = false;
    session.context.window.messages.push_back(std::move(*message));
  }
}

}  // namespace perdure
