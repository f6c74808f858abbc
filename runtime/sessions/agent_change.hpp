#pragma once

#include <vector>

#include "checkpoints/reader.hpp"
#include "checkpoints/store.hpp"
#include "runtime/agent/agent_file.hpp"
#include "state/session.hpp"

namespace perdure {

// The steps of a new definition that the session has not done and does not have in that form, and
// the open ones of the old file that these take the place of. Throws bad input that names the open
// call or step which depends on what the definition drops.
[[nodiscard]] StepsPlanned steps_after_change(const Log& log, const Session& session,
                                              const Definition& definition);

// What a server has listed stays for as long as its entry does, so that requests keep their prefix.
// A session that nobody trusts keeps only what its open calls need.
void keep_listed_tools(Agent& agent, const Session& session);

// Throws what steps_after_change() would for a subagent that is at work, before its parent has
// taken the change.
void check_open_subagents(Store& store, const std::string& id, const Session& session,
                          const Agent& agent);

}  // namespace perdure
