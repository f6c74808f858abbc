#pragma once

// What a session does about a model that has failed for now: it falls back, sleeps or fails. Pure.

#include <vector>

#include "runtime/models/model.hpp"
#include "state/session.hpp"

namespace perdure {

// For a failure that no change to the request can mend. Each of the agent's models gets a try. If
// one of them may be back later, the session then sleeps, until `[limits] outage` is spent.
[[nodiscard]] std::vector<Event> fall_back_or_stop(const Session& session, ModelFailure failure);

}  // namespace perdure
