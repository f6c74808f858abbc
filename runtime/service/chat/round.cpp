#include "runtime/service/chat/round.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/loop/reasons.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "runtime/service/steering.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

// Nothing if the round goes on after this event. A timer or a signal needs no client.
std::optional<Round::State> ending_of(const Event& event) {
  if (const auto* stopped = std::get_if<Stopped>(&event)) {
    if (stopped->status == Status::cancelled) {
      return Round::State::cancelled;
    }
    if (stopped->status == Status::done || stopped->status == Status::failed ||
        (stopped->status == Status::waiting && stopped->cause != StopCause::event)) {
      return Round::State::finished;
    }
  } else if (const auto* cancelled = std::get_if<Cancelled>(&event)) {
    return cancelled->undo ? std::nullopt : std::optional(Round::State::cancelled);
  } else if (const auto* exchanged = std::get_if<Exchanged>(&event)) {
    return exchanged->given.empty() ? std::optional(Round::State::overtaken) : std::nullopt;
  }
  return std::nullopt;
}

void read_opening(const Log& log, Seq start, Round& round) {
  const Entry first = entry_at(log, start);
  const Session then = load_state(log, start, first.turn);
  const Agent& agent = then.config.agent;
  Entry before = entry_at(log, then.conversation.exchanged_at);
  round.start = bookmark_at(log.id, then, first);
  round.began_at = first.time;
  round.exchange = std::get<Exchanged>(before.event);
  round.agent = agent.name;
  round.instructions = agent.instructions;
  std::ranges::copy_if(agent.tools, std::back_inserter(round.client_tools), [](const Tool& tool) {
    return tool.from_caller && tool.kind == ToolKind::question;
  });
  round.is_live = !has_answer_schema(agent) && unsent_stops(agent).empty();
  if (before.seq < start) {
    const auto keep_last = [&](const Entry& entry, std::size_t) {
      if (ending_of(entry.event)) {
        before = entry;
      }
      return true;
    };
    scan(log, {before.seq + 1, start - 1}, keep_last, {Stopped::type});
    round.previous = bookmark_at(log.id, then, before);
  }
}

// The log does not hold what its subagents waited for, so that is listed only while they still do.
std::vector<update::DecisionNeeded> pending_at(const Log& log, const Session& then,
                                               bool of_doubts) {
  SessionView view;
  view.status = SessionStatus::waiting;
  static_cast<OpenCalls&>(view) = open_calls_of(log, then);
  std::vector<update::DecisionNeeded> pending = decisions_needed(view);
  std::erase_if(pending, [&](const update::DecisionNeeded& needed) {
    const Call* own = find_call(then, needed.call);
    return (needed.kind == DecisionKind::doubt) != of_doubts ||
           (own != nullptr && awaits_answer(*own));
  });
  return pending;
}

void read_stop(const Log& log, const Entry& stop, Round& round) {
  const Session then = load_state(log, stop.seq, stop.turn);
  const Stopped& state = then.lifecycle.run_state;
  const Seq earlier = then.conversation.last_reply;
  const Usage usage = round.outcome.usage;
  round.outcome = outcome_at(
      then, earlier == 0 ? ModelReplied() : std::get<ModelReplied>(entry_at(log, earlier).event));
  round.outcome.usage = usage;
  // A doubt that was left open is not asked about again before the model has said something new.
  if ((state.cause == StopCause::in_doubt && earlier > round.start.seq) ||
      state.cause == StopCause::steps_stuck) {
    round.pending = pending_at(log, then, true);
  }
  if (round.outcome.kind != ChatOutcome::Kind::nothing || !round.pending.empty()) {
    return;
  }
  if (awaits_decision(state) &&
      (state.cause == StopCause::approval || state.cause == StopCause::answer ||
       state.cause == StopCause::subagent)) {
    round.pending = pending_at(log, then, false);
  } else {
    round.state = Round::State::failed;
    round.failure = describe_stop(then);
  }
}

}  // namespace

Round read_round(const Log& log, Seq start) {
  Round round;
  read_opening(log, start, round);
  round.read_to = start;
  read_on(log, round);
  return round;
}

void read_on(const Log& log, Round& round) {
  const Seq first = std::exchange(round.read_to, log.head.seq) + 1;
  const auto read = [&](const Entry& entry, std::size_t) {
    round.has_begun = true;
    if (const auto* reply = std::get_if<ModelReplied>(&entry.event)) {
      round.outcome.usage = round.outcome.usage + reply->usage;
      if (!reply->calls.empty()) {
        round.last_calls = entry.seq;
        round.is_asking = false;
        // Clients join a response's texts, which must then still follow the schema.
        if (round.is_live && !reply->text.empty()) {
          round.remarks.push_back(reply->text);
        }
      }
    } else if (std::holds_alternative<ModelAsked>(entry.event) && !round.is_asking) {
      round.is_asking = true;
    } else if (std::holds_alternative<ModelAsked>(entry.event) ||
               std::holds_alternative<Billed>(entry.event)) {
      round.rewritten.insert(round.remarks.size());
    } else if (const std::optional<Round::State> ending = ending_of(entry.event)) {
      round.state = *ending;
      round.read_to = entry.seq;
      round.ended_at = entry.time;
      if (round.state == Round::State::finished) {
        read_stop(log, entry, round);
      }
    }
    return round.state == Round::State::open;
  };
  scan(log, {first, log.head.seq}, read,
       {ModelAsked::type, Billed::type, ModelReplied::type, Stopped::type, Cancelled::type,
        Exchanged::type, Resumed::type, Woken::type, Approved::type, Denied::type});
  round.has_begun = round.has_begun || has_news(log);
}

Round current_round(const Log& log, Seq start) {
  Round round = read_round(log, start);
  while (
      round.state == Round::State::failed ||
      (round.state == Round::State::finished && round.outcome.kind == ChatOutcome::Kind::nothing)) {
    Round next = read_round(log, round.read_to);
    if (!next.has_begun || next.state == Round::State::overtaken) {
      break;
    }
    round = std::move(next);
  }
  return round;
}

}  // namespace perdure
