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

[[nodiscard]] bool is_about_a_call(const Event& decision);

}  // namespace perdure::sim
