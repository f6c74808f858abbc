#pragma once

// What people see of a session, and what they may decide about its calls.

#include <string>
#include <vector>

#include "dice.hpp"
#include "referees/referees.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure::sim {

// The session, and then the subagents that it waits for, each with its inbox taken in.
[[nodiscard]] std::vector<Member> members_of(Referees& referees, Store& store,
                                             const std::string& id);

// A Settled among these only names its call. Whoever posts it has to find out the truth.
[[nodiscard]] std::vector<Event> any_decisions(Dice& dice, const std::vector<Member>& members);
[[nodiscard]] std::vector<Event> helpful_decisions(const std::vector<Member>& members);

// Whether its steps or its model can wait for an event, or have something to undo.
[[nodiscard]] bool is_workflow(const Agent& agent);

// No two have the same value, but some have the same key.
[[nodiscard]] Signalled any_signal(Dice& dice, int& count);

// One for each event that a member waits for.
[[nodiscard]] std::vector<Signalled> awaited_signals(const std::vector<Member>& members,
                                                     int& count);

// Whether nothing can take it further.
[[nodiscard]] bool is_over(const Session& session);

[[nodiscard]] bool is_about_a_call(const Event& decision);

}  // namespace perdure::sim
