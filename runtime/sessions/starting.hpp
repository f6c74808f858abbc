#pragma once

// Takes a session, new or stored, and readies it to run. The Journal holds the input, not yet
// committed, so bad input is thrown before anything is stored. A session that another process has
// gives an `owned` Error.

#include <string>

#include "runtime/sessions/input.hpp"
#include "runtime/sessions/open_store.hpp"

namespace perdure {

// If the id exists with the same task, this resumes it instead.
[[nodiscard]] Journal begin_session(const OpenStore& storage, Input input);

// A session that is done or cancelled stays so, unless the input has a message.
[[nodiscard]] Journal resume_owned(const OpenStore& storage, Ownership owner, const Input& input);

// A subagent's session, begun or taken up again. It is as trusted as its parent's call is.
[[nodiscard]] Journal open_child(const OpenStore& storage, const Input& input,
                                 const WorkspaceSet& workspace, bool trusted);

// Throws bad input unless the session was begun with this agent, task and variables.
void require_same_task(const Session& session, const std::string& agent, const Input& input);

}  // namespace perdure
