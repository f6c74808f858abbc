#include "runtime/service/chat/outcome.hpp"

#include <algorithm>
#include <utility>

#include "runtime/loop/answer.hpp"

namespace perdure {
namespace {

// A session that waits has still replied, if it waits only for the client or asks it a question.
void read_waiting_calls(const Session& then, ChatOutcome& outcome) {
  const auto needs_person = [&](const Call& call) {
    return call.state != CallState::proposed && !awaits_client(then, call);
  };
  std::erase_if(outcome.reply.calls, [&](const ProposedCall& made) {
    const Call* call = find_call(then, made.id);
    return call == nullptr || !awaits_client(then, *call);
  });
  outcome.complete =
      !outcome.reply.calls.empty() && std::ranges::none_of(then.calls.open, needs_person);
  const auto held = std::ranges::find_if(then.calls.open, needs_person);
  if (outcome.reply.calls.empty() && held != then.calls.open.end() && awaits_answer(*held)) {
    outcome.reply.text = parse_stored_json(held->arguments)["question"].text();
    outcome.complete = outcome.is_question = true;
  }
}

// Follows the events after an exchange.
struct Reading {
  const Log* log;
  ChatOutcome outcome;
  Seq rest = 0;          // Where the session last came to rest, unless it has gone on since.
  bool decided = false;  // Someone has answered or denied a call since then.
};

// Keeps the reply that a client was given as the session came to wait, if any.
void leave_rest(Reading& reading) {
  reading.decided = false;
  if (const Seq rest = std::exchange(reading.rest, 0); rest > 0) {
    ChatOutcome then{reading.outcome.reply};
    read_waiting_calls(load_state(*reading.log, rest, reading.outcome.turn), then);
    if (then.complete) {
      reading.outcome.overtaken.push_back(std::move(then.reply));
    }
  }
}

void note_decision(Reading& reading, const Event& event) {
  const auto* answered = std::get_if<Answered>(&event);
  if (answered != nullptr) {
    reading.outcome.answers.push_back(*answered);
  }
  reading.decided = reading.decided || answered != nullptr || std::holds_alternative<Denied>(event);
}

void note(Reading& reading, const Entry& entry) {
  ChatOutcome& outcome = reading.outcome;
  const auto* stopped = std::get_if<Stopped>(&entry.event);
  const auto* reply = std::get_if<ModelReplied>(&entry.event);
  if (reply != nullptr || (stopped != nullptr && reading.decided)) {
    leave_rest(reading);
  }
  if (reply != nullptr) {
    outcome.reply = *reply;
    outcome.turn = entry.turn;
    outcome.usage = outcome.usage + reply->usage;
  }
  note_decision(reading, entry.event);
  outcome.ran_tools = outcome.ran_tools || std::holds_alternative<CallStarted>(entry.event);
  outcome.complete = (stopped != nullptr && stopped->status == Status::done) ||
                     (std::holds_alternative<Forked>(entry.event) && outcome.turn > 0 &&
                      outcome.reply.calls.empty());
  if (outcome.complete || (stopped != nullptr && stopped->status == Status::waiting)) {
    reading.rest = entry.seq;
  }
}

// Up to the answer or the next exchange. The answers just before that one are its own.
Reading read_turns(const Log& log, Seq exchange) {
  Reading reading{&log};
  bool is_over = false;
  const auto read = [&](const Entry& entry, std::size_t) {
    note(reading, entry);
    is_over = reading.outcome.complete || std::holds_alternative<Exchanged>(entry.event);
    return !is_over;
  };
  scan(log, {exchange + 1, log.head.seq}, read,
       {ModelReplied::type, Answered::type, Denied::type, CallStarted::type, Stopped::type,
        Exchanged::type, Forked::type});
  if (!is_over) {
    for (const Event& decision : inbox_events(log)) {
      note_decision(reading, decision);
    }
    if (reading.decided) {
      leave_rest(reading);
    }
  }
  return reading;
}

}  // namespace

ChatOutcome outcome_at(const Log& log, Seq exchange) {
  Reading reading = read_turns(log, exchange);
  ChatOutcome outcome = std::move(reading.outcome);
  if (reading.rest == 0) {
    return outcome;
  }
  const Session then = load_state(log, reading.rest, outcome.turn);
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
  return awaits_answer(call) && find_tool(session.config.agent, call.tool)->from_caller;
}

}  // namespace perdure
