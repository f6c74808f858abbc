#pragma once

#include <string>
#include <vector>

#include "state/definition/agent.hpp"

namespace perdure::sim {

// Every random agent has the tools t0, t1 and so on, which need an argument `n`.
inline constexpr int tool_count = 3;

inline const std::vector<std::string> context_modes = {"auto",   "full",      "sliding",  "summary",
                                                       "hybrid", "retrieval", "stateless"};

inline const std::vector<std::string> event_names = {"e", "e", "f"};

// What an agent is for.
enum class Breed {
  any,
  with_notes,
  payer,     // Its tool t0 is `once`, and it often has a subagent, `helper`, with the same tools.
  chat,      // A payer with a model and no steps.
  workflow,  // Its steps have lists, retries, undos and deadlines, and wait for times and events.
};

struct RandomAgent {
  std::string toml;
  Definition definition;
};

// Each is written and parsed only once.
[[nodiscard]] const RandomAgent& random_agent(int number, Breed breed);

}  // namespace perdure::sim
