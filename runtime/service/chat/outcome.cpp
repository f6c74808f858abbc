#include "runtime/service/chat/outcome.hpp"

#include <algorithm>
#include <iterator>
#include <string_view>

#include <fmt/format.h>

#include "runtime/loop/reasons.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "runtime/service/chat/client_tools.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view reference_start = "\n[Question ";

// Only this call can take the answer, so the question names it for a client that names no session.
std::string question_of(const Call& call) {
  return is_elicited(call) ? fmt::format("{}\n{}{}]", describe_hold(call), reference_start, call.id)
                           : parse_stored_json(call.arguments)["question"].text();
}

// A fork starts where an answer ends, before its parent's Stopped.
bool follows_answer(const Event& event, const ModelReplied& last) {
  const auto* stopped = std::get_if<Stopped>(&event);
  return stopped != nullptr
             ? stopped->status == Status::done || stopped->cause == StopCause::in_doubt
             : std::holds_alternative<Forked>(event) && last.calls.empty();
}

void read_answer(const Session& then, const ModelReplied& last, ChatOutcome& outcome) {
  outcome.kind = ChatOutcome::Kind::answer;
  outcome.turn = then.turn;
  outcome.in_doubt = then.calls.in_doubt;
  outcome.is_cut_off = last.finish == Finish::cut_off;
  outcome.text = outcome.is_cut_off ? last.text : final_answer(then);
  for (const Json& stop : unsent_stops(then.config.agent)) {
    outcome.text.resize(std::min(outcome.text.size(), outcome.text.find(stop.text())));
  }
}

// A client is given its calls only once no other call needs a person, who may yet stop it all.
void read_waiting_calls(const Session& session, const ModelReplied& last, ChatOutcome& outcome) {
  const Stopped& state = session.lifecycle.run_state;
  if (state.status != Status::waiting || state.decided) {
    return;
  }
  const std::vector<Call>& open = session.calls.open;
  const auto is_clients = [&](const Call& call) { return awaits_client(session, call); };
  const auto is_held = [&](const Call& call) {
    return call.state == CallState::waiting && !is_clients(call);
  };
  const auto held = std::ranges::find_if(open, is_held);
  if (held != open.end() && awaits_answer(*held)) {
    outcome.kind = ChatOutcome::Kind::question;
    outcome.text = question_of(*held);
    outcome.calls = {*held};
  } else if (held == open.end() && std::ranges::any_of(open, is_clients)) {
    outcome.kind = ChatOutcome::Kind::calls;
    outcome.text = last.text;
    std::ranges::copy_if(open, std::back_inserter(outcome.calls), is_clients);
    for (Call& call : outcome.calls) {
      call.tool = name_for_client(*find_tool(session.config.agent, call.tool));
    }
  }
}

}  // namespace

ChatOutcome outcome_of(const Log& log, const Entry& exchange) {
  ModelReplied last;
  if (const std::optional<Entry> before = find_in_turn(log, exchange.turn, ModelReplied::type)) {
    last = std::get<ModelReplied>(before->event);
  }
  ChatOutcome outcome{.made_calls = !last.calls.empty()};
  const auto read = [&](const Entry& entry, std::size_t) {
    if (const auto* reply = std::get_if<ModelReplied>(&entry.event)) {
      last = *reply;
      outcome.usage = outcome.usage + reply->usage;
      outcome.made_calls = outcome.made_calls || !last.calls.empty();
    } else if (const auto* answered = std::get_if<Answered>(&entry.event)) {
      outcome.answers.push_back(answered->text);
    } else if (std::holds_alternative<StepCalled>(entry.event)) {
      outcome.made_calls = true;
    } else if (entry.turn > exchange.turn && follows_answer(entry.event, last)) {
      read_answer(load_state(log, entry.seq, entry.turn), last, outcome);
    }
    return outcome.kind == ChatOutcome::Kind::nothing;
  };
  scan(log, {exchange.seq + 1, log.head.seq}, read,
       {ModelReplied::type, Answered::type, StepCalled::type, Stopped::type, Forked::type});
  if (outcome.kind == ChatOutcome::Kind::nothing) {
    for (const Event& decision : inbox_events(log)) {
      if (const auto* answered = std::get_if<Answered>(&decision)) {
        outcome.answers.push_back(answered->text);
      }
    }
    read_waiting_calls(current_state(log), last, outcome);
  }
  return outcome;
}

ChatOutcome outcome_at(const Session& session, const ModelReplied& last) {
  ChatOutcome outcome;
  if (follows_answer(session.lifecycle.run_state, last)) {
    read_answer(session, last, outcome);
  } else {
    read_waiting_calls(session, last, outcome);
  }
  return outcome;
}

std::string call_behind(const ModelReplied& reply) {
  if (!reply.calls.empty()) {
    return reply.calls[0].model_id;
  }
  std::string_view text = trim(reply.text);
  const std::size_t start = text.rfind(reference_start);
  if (start == std::string_view::npos || !text.ends_with(']')) {
    return {};
  }
  text.remove_suffix(1);
  return std::string(text.substr(start + reference_start.size()));
}

}  // namespace perdure
