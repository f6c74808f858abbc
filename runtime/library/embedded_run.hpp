#pragma once

// Runs one session for the program that the library is part of.

#include "perdure/store.hpp"
#include "runtime/service/steering.hpp"

namespace perdure {

// Throws bad input. An agent that is given as text is written to a file in the store's directory.
[[nodiscard]] Settings embedded_settings(const OpenStore& storage, const api::Agent& agent,
                                         const api::RunOptions& options);

// Gives the session up when it stops. Unlike drive(), it leaves the process's signals alone.
void run_embedded(const OpenStore& storage, Journal journal, const api::Agent& agent,
                  const api::RunOptions& options);

}  // namespace perdure
