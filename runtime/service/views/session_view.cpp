#include "runtime/service/views/session_view.hpp"

#include <algorithm>
#include <set>

#include <boost/describe/enum_from_string.hpp>
#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/move_marks.hpp"
#include "runtime/sessions/session_state.hpp"
#include "state/transitions.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

FilesView files_view(const Session& session) {
  FilesView view{session.work.files.count, session.work.files.bytes};
  for (const auto& [path, reason] : session.work.files.left_out) {
    view.left_out.push_back({path, reason});
  }
  if (is_borrowing(session)) {
    view.left_out.push_back(
        {"./", "the session has only read the agent's workspace, and has no copy of it yet"});
  }
  view.left_out_total = std::max(session.work.files.left_out_total, view.left_out.size());
  return view;
}

AgentReview review_of(const Session& session) {
  const Configuration& config = session.config;
  return review_agent(config.agent, config.workspace.path, config.scope_values);
}

void add_open_calls(OpenCalls& calls, const Session& session, const std::string& subagent) {
  const auto view_of = [&](const Call& call, std::string reason) {
    CallView view{call.id, call.tool, arguments_value(call.arguments), std::move(reason)};
    view.version = version_of(call);
    if (awaits_answer(call)) {
      view.question = true;
    }
    if (awaits_login(call)) {
      view.login = true;
    }
    if (const std::optional<Milliseconds> due = due_time(call); due && awaits_person(call)) {
      view.until = format_time(*due);
    }
    if (!subagent.empty()) {
      view.subagent = subagent;
    }
    return view;
  };
  for (const Call& call : session.calls.open) {
    if (awaits_person(call)) {
      calls.waiting.push_back(view_of(call, describe_hold(call)));
    } else if (call.state == CallState::interrupted) {
      calls.interrupted.push_back(view_of(
          call, "it did not finish; resuming finds out what became of it, or you can settle it"));
    }
  }
  for (const Call& call : session.calls.in_doubt) {
    calls.unknown.push_back(view_of(call, describe_hold(call)));
    if (call.origin != Origin::model) {
      calls.waiting.push_back(calls.unknown.back());  // No model will carry on without it.
    }
  }
}

Omittable<Interruption> public_interruption(const Summary& summary) {
  Omittable<Interruption> shown;
  if (summary.status != Status::interrupted) {
    return shown;
  }
  if (summary.interruption == StopCause::queued) {
    shown = Interruption::queued;
  } else if (summary.interruption == StopCause::released) {
    shown = Interruption::stopped;
  } else if (summary.interruption == StopCause::not_started) {
    shown = Interruption::not_started;
  } else {
    shown = Interruption::crash;
  }
  return shown;
}

// What people have sent and decided, and what they still can.
void add_steering(SessionView& view, const Session& session) {
  constexpr std::size_t most_text = 4096;
  for (const QueuedItem& item : session.conversation.queue) {
    if (is_from_user(item)) {
      const std::string& text = item.message.text;
      view.queue.push_back({queued_id(item), std::string(head(text, most_text)) +
                                                 (text.size() > most_text ? "…" : "")});
    }
  }
  std::set<std::string> names;
  for (const KeptSignal& signal : session.signals.kept) {
    names.insert(signal.name);
  }
  view.signals.assign(names.begin(), names.end());
  if (has_anything_to_undo(session) && !is_rolled_back(session.work)) {
    view.can_undo = true;
  }
  for (const auto& [kind, call, tool, by, at, happened] : session.calls.decisions) {
    view.decisions.push_back(
        {kind, unless_empty(call), unless_empty(tool), unless_empty(by), format_time(at)});
    if (kind == Settled::type) {
      view.decisions.back().happened = happened;
    }
  }
}

SessionRow row_of(const Log& log) {
  Summary summary = log.summary;
  if (summary.status == Status::running && is_abandoned(log)) {
    summary.status = Status::interrupted;
  }
  if (!log.head.inbox.empty()) {
    const Summary now = summary_of(current_state(log));
    summary.status = now.status;
    summary.wake_at = now.wake_at;
    summary.awaits = now.awaits;
    summary.needs = now.needs;
    summary.interruption = now.interruption;
  }
  SessionRow row{log.id,       public_status(summary.status), summary.turn, summary.agent,
                 summary.task, format_time(summary.updated)};
  if (summary.wake_at > 0) {
    row.wake_at = format_time(summary.wake_at);
  }
  if (!summary.awaits.empty()) {
    row.awaits = summary.awaits;
  }
  if (!summary.needs.empty()) {
    row.needs = summary.needs;
  }
  row.interruption = public_interruption(summary);
  return row;
}

}  // namespace

OpenCalls open_calls_of(const Log& log, const Session& session) {
  OpenCalls calls;
  add_open_calls(calls, session, {});
  for (const Member& child : open_descendants(log, session)) {
    add_open_calls(calls, child.session, child.id);
  }
  return calls;
}

std::vector<CallView> calls_to_decide(const OpenCalls& calls) {
  std::vector<CallView> waiting = calls.waiting;
  std::erase_if(waiting, [&](const CallView& call) {
    return std::ranges::count(calls.unknown, call.call, &CallView::call) > 0;
  });
  return waiting;
}

SessionView view_session(const Requester& who, const ViewRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const Session session = request.turn ? state_after_turn(log, *request.turn) : current_state(log);
  const Agent& agent = session.config.agent;
  SessionView view{open_calls_of(log, session)};
  view.id = log.id;
  view.status = public_status(status_of(session));
  view.reason = unless_empty(describe_stop(session));
  view.turn = session.turn;
  view.agent = agent.name;
  view.task = session.conversation.task;
  view.workspace = session.config.workspace.path;
  view.parent = unless_empty(session.provenance.parent);
  view.needs_agent = agent.source.empty();
  view.updated = format_time(session.updated);
  view.variables = session.work.variables;
  view.queued = session.conversation.queue.size();
  view.usage = usage_view(session.usage.total);
  view.children = list_children(log);
  view.user = unless_empty(session.work.user);
  view.seq = session.seq;
  view.trusted = is_trusted(session);
  if (session.lifecycle.run_state.cause == StopCause::undone) {
    view.undone = true;
  }
  if (const Moved& move = session.lifecycle.move; !move.to.empty()) {
    view.move = MoveView{move.to, !is_unfinished(*log.store, move)};
    view.reason = view.move->finished ? "it has gone to " + move.to
                                      : fmt::format("its move to {} is not finished", move.to);
  }
  if (agent.is_program) {
    view.program = true;
  }
  if (const Json answer = answer_of(session); answer.is_string()) {
    view.answer = answer.text();
    if (session.config.agent.model && has_answer_schema(session.config.agent)) {
      view.answer_is_json = true;
    }
  }
  if (const std::optional<Milliseconds> wake_at = wake_time(session)) {
    view.wake_at = format_time(*wake_at);
  }
  const Summary summary = summary_of(session);
  view.awaits = summary.awaits;
  view.interruption = public_interruption(summary);
  if (agent.model) {
    view.model = agent.model->name;
  }
  if (session.config.workspace.named) {
    view.files = files_view(session);
  }
  if (!view.trusted) {
    view.review = review_of(session);
  }
  view.steps = step_views(log, session);
  view.activity = activity_of(session);
  for (const Pinned& pin : session.work.pins) {
    view.pins.push_back(pin.text);
  }
  add_steering(view, session);
  return view;
}

AgentReview review_session(const Requester& who, const std::string& id) {
  return review_of(current_state(find_session(who.storage, id)));
}

SessionStatus public_status(Status status) {
  SessionStatus shown{};
  PERDURE_CHECK(boost::describe::enum_from_string(name_of(status).c_str(), shown));
  return shown;
}

UsageView usage_view(const Usage& usage) {
  UsageView view{usage.input, usage.cached, usage.written, usage.output};
  if (usage.input > 0) {
    const double rate = static_cast<double>(usage.cached) / static_cast<double>(usage.input);
    view.cache_hit_rate = {fmt::format("{:.3f}", rate)};
  }
  if (usage.cost != 0) {
    view.cost = {format_money(usage.cost)};
  }
  return view;
}

std::optional<SessionRow> row_of(Store& store, const std::string& id, Milliseconds since) {
  std::optional<SessionRow> row;
  const Refusal damage = damage_in([&] {
    if (const std::optional<Log> log = open_log(store, id); log && log->summary.updated >= since) {
      row = row_of(*log);
    }
  });
  return damage ? SessionRow{.id = id, .status = SessionStatus::damaged, .reason = *damage} : row;
}

std::vector<SessionRow> list_children(const Log& log) {
  std::vector<SessionRow> children;
  for (const std::string& id : descendants(*log.store, log.id)) {
    if (auto row = is_child(id.substr(log.id.size() + 1)) ? std::nullopt : row_of(*log.store, id)) {
      children.push_back(std::move(*row));
    }
  }
  return children;
}

}  // namespace perdure
