#pragma once

// Takes a session, new or stored, and readies it to run. The Journal holds the input, not yet
// committed, so bad input is thrown before anything is stored. A session that another process has
// gives an `owned` Error.

#include <string>

#include "runtime/operations/input.hpp"
#include "runtime/operations/place.hpp"

namespace perdure {

// If the id exists with the same task, this resumes it instead.
[[nodiscard]] Journal begin_session(const Place& place, Input input);

// A session that is done or cancelled stays so, unless the input has a message.
[[nodiscard]] Journal resume_session(const Place& place, const Input& input);
[[nodiscard]] Journal resume_owned(const Place& place, Ownership owner, const Input& input);

// A subagent's session, begun or taken up again. It is as trusted as its parent's call is.
[[nodiscard]] Journal open_child(const Place& place, const Input& input,
                                 const WorkspaceSet& workspace, bool trusted);

// Throws bad input unless the session was begun with this agent, task and variables.
void require_same_task(const Session& session, const std::string& agent, const Input& input);

}  // namespace perdure
