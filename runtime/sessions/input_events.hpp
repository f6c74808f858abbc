#pragma once

// Turns an Input into events of a session that is owned. These throw bad input, and commit nothing.

#include <optional>
#include <string>

#include "checkpoints/journal.hpp"
#include "runtime/sessions/agent_change.hpp"
#include "runtime/sessions/input.hpp"

namespace perdure {

// For an event that a user's input shaped: an objection to it is bad input, and not damage.
void record_checked(Journal& journal, Event event);

// For an owner that will not run the session: records its inbox as the senders saw it.
void take_in_inbox(Journal& journal);

// The first events of a session. `input` has been checked, and holds no secret.
void record_start(Journal& journal, const Input& input, Definition definition,
                  const WorkspaceSet& workspace);

// Whatever the input changes in a session that has begun: its agent, its workspace, its variables
// and pins, and its messages.
void record_input(Journal& journal, const Input& input);

// The same for a session that the store does not have yet.
void record_input(Journal& journal, const Input& input, const FamilyPast& past);

[[nodiscard]] Role read_role(const std::string& path);

// The agent and the role that the input would give the session, whatever that has open. `role`
// stands for the input's `role_file`.
[[nodiscard]] AgentSet agent_after(const Session& session, Input input,
                                   const std::optional<Role>& role);

}  // namespace perdure
