#pragma once

// The plan at work: steps that run without the model, and the tools with which the model changes
// its work context and writes notes. Those tools act on nothing else, so the change and the call's
// result are one commit, and no crash can come between them. The functions are pure.

#include <string>
#include <vector>

#include "runtime/loop/decide.hpp"
#include "state/session.hpp"

namespace perdure {

// Calls the tool of one ready step, or completes one that a person has settled.
[[nodiscard]] Decision advance_steps(const Session& session);

// Whether the call of a step has failed or is in doubt. Only a person can move that on.
[[nodiscard]] bool has_stuck_steps(const Session& session);

// Saves the result if the step asks for that, and marks it as done.
[[nodiscard]] std::vector<Event> completion(const Step& step, const std::string& result);

[[nodiscard]] bool is_plan_tool(const Tool& tool);

// The arguments fit the tool's schema.
[[nodiscard]] std::vector<Event> answer_plan_tool(const Session& session, const Call& call);

}  // namespace perdure
