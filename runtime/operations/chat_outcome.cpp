#include "runtime/operations/chat_outcome.hpp"

#include <algorithm>
#include <utility>

#include "runtime/loop/answer.hpp"

namespace perdure {
namespace {

// A session that waits has still replied, if it waits only for the client or asks it a question.
void read_waiting_calls(const Session& then, ChatOutcome& outcome) {
  const auto needs_person = [&](const Call& call) {
    return call.stage != Stage::proposed && !awaits_client(then, call);
  };
  std::erase_if(outcome.reply.calls, [&](const ProposedCall& made) {
    const Call* call = find_call(then, made.id);
    return call == nullptr || !awaits_client(then, *call);
  });
  outcome.complete = !outcome.reply.calls.empty() && std::ranges::none_of(then.calls, needs_person);
  const auto held = std::ranges::find_if(then.calls, needs_person);
  if (outcome.reply.calls.empty() && held != then.calls.end() && is_question(then, *held)) {
    outcome.reply.text = parse_stored_json(held->arguments)["question"].text();
    outcome.complete = outcome.is_question = true;
  }
}

// The reply that a client was given as the session came to wait at `rest`, if any.
void note_overtaken(const Log& log, Seq rest, ChatOutcome& outcome) {
  ChatOutcome then{outcome.reply};
  read_waiting_calls(load_state(log, rest, outcome.turn), then);
  if (then.complete) {
    outcome.overtaken.push_back(std::move(then.reply));
  }
}

// Up to the answer or the next exchange. Returns where the session came to rest after its last
// reply, or 0.
Seq read_turns(const Log& log, Seq exchange, ChatOutcome& outcome) {
  Seq rest = 0;
  const auto note = [&](const Entry& entry, std::size_t) {
    const auto* stopped = std::get_if<Stopped>(&entry.event);
    if (const auto* reply = std::get_if<ModelReplied>(&entry.event)) {
      if (rest > 0) {
        note_overtaken(log, std::exchange(rest, 0), outcome);
      }
      outcome.reply = *reply;
      outcome.turn = entry.turn;
      outcome.usage = outcome.usage + reply->usage;
    } else if (const auto* answered = std::get_if<Answered>(&entry.event)) {
      outcome.answers.push_back(answered->text);
    } else if (std::holds_alternative<CallStarted>(entry.event)) {
      outcome.ran_tools = true;
    } else if (std::holds_alternative<Exchanged>(entry.event)) {
      return false;
    } else if (stopped != nullptr && stopped->status == Status::waiting) {
      rest = entry.seq;
    }
    outcome.complete = (stopped != nullptr && stopped->status == Status::done) ||
                       (std::holds_alternative<Forked>(entry.event) && outcome.turn > 0 &&
                        outcome.reply.calls.empty());
    rest = outcome.complete ? entry.seq : rest;
    return !outcome.complete;
  };
  scan(log, {exchange + 1, log.head.seq}, note,
       {ModelReplied::type, Answered::type, CallStarted::type, Stopped::type, Exchanged::type,
        Forked::type});
  return rest;
}

}  // namespace

ChatOutcome outcome_at(const Log& log, Seq exchange) {
  ChatOutcome outcome;
  const Seq rest = read_turns(log, exchange, outcome);
  if (rest == 0) {
    return outcome;
  }
  const Session then = load_state(log, rest, outcome.turn);
  if (outcome.complete) {
    outcome.reply.text = final_answer(then);
  } else {
    read_waiting_calls(then, outcome);
  }
  return outcome;
}

bool ran_tools_before(const Log& log, Seq exchange) {
  bool ran = false;
  const auto note = [&](const Entry& entry, std::size_t) {
    const auto* stopped = std::get_if<Stopped>(&entry.event);
    if (stopped == nullptr || stopped->status == Status::done) {
      ran = std::holds_alternative<CallStarted>(entry.event);
    }
    return true;
  };
  scan(log, {1, exchange}, note, {CallStarted::type, Stopped::type, Forked::type});
  return ran;
}

bool awaits_client(const Session& session, const Call& call) {
  return call.stage == Stage::waiting && is_question(session, call) &&
         find_tool(session.agent, call.tool)->from_caller;
}

}  // namespace perdure
