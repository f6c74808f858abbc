#pragma once

#include <string>
#include <vector>

#include "state/agent.hpp"

namespace perdure::sim {

// Every random agent has the tools t0, t1 and so on, which need an argument `n`.
inline constexpr int tool_count = 3;

inline const std::vector<std::string> context_modes = {"auto",   "full",      "sliding",  "summary",
                                                       "hybrid", "retrieval", "stateless"};

struct RandomAgent {
  std::string toml;
  Definition definition;
};

// Each is parsed only once.
[[nodiscard]] const RandomAgent& random_agent(int number, bool with_notes);

}  // namespace perdure::sim
