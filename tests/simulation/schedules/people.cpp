#include "schedules/people.hpp"

#include <algorithm>
#include <iterator>

#include "schedules/random_agent.hpp"
#include "world/script.hpp"

namespace perdure::sim {
namespace {

bool awaits_approval(const Call& call) { return awaits_person(call) && !awaits_answer(call); }

std::vector<Event> settlements(const std::vector<Member>& members) {
  std::vector<Event> decisions;
  for (const Member& member : members) {
    for (const Call& unknown : member.session.calls.in_doubt) {
      decisions.emplace_back(Settled{.call = unknown.id});
    }
  }
  return decisions;
}

}  // namespace

std::vector<Member> members_of(Referees& referees, Store& store, const std::string& id) {
  const Referee& referee = referees.of(id);
  const Log log = open_log(store, id).value();
  // Loading takes long, and only the inbox can add to what the referee has.
  std::vector<Member> members = {
      {id, referee.has_empty_inbox() ? referee.stored() : current_state(log)}};
  std::ranges::move(open_descendants(log, members.front().session), std::back_inserter(members));
  return members;
}

std::vector<Event> any_decisions(Dice& dice, const std::vector<Member>& members) {
  std::vector<Event> decisions = settlements(members);
  for (const Member& member : members) {
    for (const Call& call : member.session.calls.open) {
      if (awaits_approval(call)) {
        decisions.push_back(dice.percent(65) ? Event(Approved{.call = call.id})
                                             : Denied{.call = call.id, .reason = secret});
      } else if (is_elicited(call)) {
        decisions.emplace_back(Answered{.call = call.id, .text = "yes"});
      } else if (call.state != CallState::proposed && dice.percent(25)) {
        decisions.emplace_back(Settled{.call = call.id});
      }
    }
  }
  return decisions;
}

std::vector<Event> helpful_decisions(const std::vector<Member>& members) {
  std::vector<Event> decisions = settlements(members);
  for (const Member& member : members) {
    for (const Call& call : member.session.calls.open) {
      if (awaits_approval(call)) {
        decisions.emplace_back(Approved{.call = call.id});
      } else if (is_elicited(call)) {
        decisions.emplace_back(Answered{.call = call.id, .text = "yes"});
      }
    }
  }
  return decisions;
}

bool is_workflow(const Agent& agent) { return find_tool(agent, "back") != nullptr; }

Signalled any_signal(Dice& dice, int& count) {
  return {dice.word(event_names), std::to_string(++count), dice.word({"", "a", "b"})};
}

std::vector<Signalled> awaited_signals(const std::vector<Member>& members, int& count) {
  std::vector<Signalled> signals;
  for (const Member& member : members) {
    for (const Call& call : member.session.calls.open) {
      if (awaits_event(call)) {
        signals.push_back({call.events.at(0), std::to_string(++count)});
      }
    }
  }
  return signals;
}

bool is_over(const Session& session) {
  const Stopped& run_state = session.lifecycle.run_state;
  return run_state.status == Status::done || run_state.cause == StopCause::undone ||
         (run_state.status == Status::cancelled && !session.config.agent.model);
}

bool is_about_a_call(const Event& decision) {
  return std::holds_alternative<Approved>(decision) || std::holds_alternative<Denied>(decision) ||
         std::holds_alternative<Settled>(decision) || std::holds_alternative<Answered>(decision);
}

}  // namespace perdure::sim
