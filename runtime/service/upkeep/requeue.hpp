#pragma once

// Format 1 kept sessions with functions out of the store's queue, as no worker could take them.

#include <string>

#include "checkpoints/store.hpp"

namespace perdure {

// Enters those of this agent that are not over. The store notes that, so only the first call for an
// agent has work to do. It blocks, and any thread may call it.
void requeue_sessions_with_functions(Store& store, const std::string& agent);

}  // namespace perdure
