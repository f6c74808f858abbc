#pragma once

// What a Fleet asks of the store about a session that it does not run. These block, so they are for
// a pool, and any thread may use them.

#include <optional>
#include <string>

#include "runtime/host/served_agents.hpp"

namespace perdure {

// Resumes a session that was claimed, if it can go on. Otherwise it takes in the session's inbox
// and lets it go.
[[nodiscard]] std::optional<Journal> load_claimed(const OpenStore& storage,
                                                  const ServedAgents& agents,
                                                  const Ownership& owner);

// The same for one that nobody has claimed, if it is one of these agents' and has no owner.
[[nodiscard]] std::optional<Journal> load_woken(const OpenStore& storage,
                                                const ServedAgents& agents, const std::string& id);

// Whether some process runs it, or one that claims for these agents is about to. They may be null.
[[nodiscard]] bool runs_or_is_due(Store& store, const ServedAgents* claiming,
                                  const std::string& id);

}  // namespace perdure
