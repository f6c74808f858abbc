#pragma once

// What a change of agent means for a session's open calls, its tools and its steps. These functions
// record nothing.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/journal.hpp"

namespace perdure {

// What a change of agent is checked against, beside the session's state. Both take an id.
struct FamilyPast {
  std::function<std::optional<Session>(const std::string&)> subagent;
  std::function<std::vector<Step>(const std::string&)> planned;  // All that ever were, in order.
};

// It reads the journal's store, so the journal must outlive it.
[[nodiscard]] FamilyPast past_in_store(const Journal& journal);

// The steps of a new definition that the session has not done and does not have in that form, and
// the open ones of the old file that these take the place of. Throws bad input that names the open
// call or step which depends on what the definition drops.
[[nodiscard]] StepsPlanned steps_after_change(const FamilyPast& past, const std::string& id,
                                              const Session& session, const Definition& definition);

// What a server has listed stays for as long as its entry does, so that requests keep their prefix.
// A session that nobody trusts keeps only what its open calls need.
void keep_listed_tools(Agent& agent, const Session& session);

// Throws what steps_after_change() would for a subagent that is at work, before its parent has
// taken the change.
void check_open_subagents(const FamilyPast& past, const std::string& id, const Session& session,
                          const Agent& agent);

}  // namespace perdure
