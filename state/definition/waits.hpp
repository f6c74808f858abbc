#pragma once

// The two tools that wait: for a time, and for an event. The loop carries them out itself. Steps
// and programs can always call them, and a model only if the agent has them among its tools.

#include <string_view>
#include <vector>

#include "state/definition/agent.hpp"
#include "support/error.hpp"

namespace perdure {

inline constexpr std::string_view sleep_tool = "sleep";
inline constexpr std::string_view event_tool = "wait_for_event";

[[nodiscard]] const std::vector<Tool>& wait_tools();

// Whether it is one of those, and not an agent's own tool of the same name.
[[nodiscard]] bool is_wait_tool(const Tool* tool);

// The tool that a step or a program gets by that name.
[[nodiscard]] const Tool* find_callable(const Agent& agent, std::string_view name);

[[nodiscard]] Refusal check_event_name(std::string_view name);

}  // namespace perdure
