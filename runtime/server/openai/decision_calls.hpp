#pragma once

// A person's decisions as function calls. A client that offers one of three functions is asked
// through it, which every framework can do. The model is not shown these functions or their calls.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/service/chat/history.hpp"
#include "runtime/service/chat/round.hpp"

namespace perdure {

[[nodiscard]] bool is_decision_function(std::string_view name);

// With the function's name as its tool. Its id names the round and the call that waits.
[[nodiscard]] Call decision_call(const Round& round, const update::DecisionNeeded& pending);

// The result of that function which says what Responses' `mcp_approval_response` does.
[[nodiscard]] std::string decision_result(const std::string& id, bool approves,
                                          const std::string& reason);

struct TakenDecisions {
  std::vector<ChatVerdict> verdicts;  // Those that have come since the last reply.
  bool is_all = false;                // Nothing else has.
};

// Takes those calls and their results out of a history, which leaves it as the session has it.
[[nodiscard]] TakenDecisions take_decisions(std::vector<Line>& lines);

}  // namespace perdure
