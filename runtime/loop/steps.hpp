#pragma once

// The tools with which the model changes its work context and writes notes. They act on nothing
// else, so the change and the call's result are one commit, and no crash can come between them. The
// functions are pure.

#include <vector>

#include "state/session.hpp"

namespace perdure {

[[nodiscard]] bool is_plan_tool(const Tool& tool);

// The arguments fit the tool's schema.
[[nodiscard]] std::vector<Event> answer_plan_tool(const Session& session, const Call& call);

}  // namespace perdure
