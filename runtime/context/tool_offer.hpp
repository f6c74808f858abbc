#pragma once

// Which tools a request carries, and how the model reads of the others. The functions are pure.

#include <cstddef>
#include <string>
#include <vector>

#include "state/session.hpp"

namespace perdure {

inline constexpr int default_tool_tokens = 10'000;
inline constexpr std::size_t tools_per_search = 15;

// Empty if all of the agent's tools are within its budget. It looks at each of them, so ask only
// when they or the model may have changed. The session has a model.
[[nodiscard]] ToolOffer offer_for(const Session& session);

// Refuses an agent whose requests would carry too many tools even with that offer.
[[nodiscard]] Refusal check_offer(const Agent& agent, const ToolOffer& offer);

// One line of JSON with all that the model needs to call it.
[[nodiscard]] std::string definition_line(const Tool& tool);

// The result of a search. It defines the best five, or gives in brief those that lack room, and
// only names the rest. Unless `is_complete`, it says that a model of the search has failed.
[[nodiscard]] std::string describe_found_tools(const Session& session,
                                               const std::vector<std::string>& names,
                                               bool is_complete);

// Makes a call of relay_tool a call of the tool that it names, so that every rule for that applies.
// Returns whether it was such a call.
bool unwrap_relayed(ProposedCall& call, const Agent& agent);

}  // namespace perdure
