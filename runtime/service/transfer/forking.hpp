#pragma once

#include <string>

#include "runtime/sessions/input.hpp"
#include "runtime/sessions/open_store.hpp"
#include "support/json.hpp"

namespace perdure {

// Starts a new session from the end of a turn, with that turn's files in a new workspace, and does
// not run it. `changes` names it, and can give it other variables, pins, a model, a role or an
// agent. Reports the effects that the parent has had since, which no fork undoes.
Json fork_session(const OpenStore& storage, const std::string& parent, int turn,
                  const Input& changes);

}  // namespace perdure
