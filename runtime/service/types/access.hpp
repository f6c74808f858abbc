#pragma once

// What the holder of a user's token reaches. All of the rules are here, and only check_user_of()
// restricts an operator. What is another user's looks as if it did not exist, except that its id is
// not free. These read the store or the served agents' files, so they block. Any thread may call
// them.

#include <string>
#include <vector>

#include "checkpoints/note_store.hpp"
#include "runtime/service/types/requester.hpp"

namespace perdure {

// The gate before every operation. A field's name means the same in all requests, so this goes by
// the names among `properties`, which is that member of the request's schema. It throws for what
// the requester may not reach, and narrows to the user what was left open.
void authorize(const Requester& who, const Json& properties, Json& fields);

// Whether the session exists, and the requester may not reach it. A subagent goes by its root.
[[nodiscard]] bool is_anothers(const Requester& who, const std::string& id);

// For a session that is absent or another user's. It tells neither from the other.
[[nodiscard]] Error unknown_session(const std::string& id);

// For an id that was chosen for a session of one user, and that a session of another has.
[[nodiscard]] Error taken_id(const std::string& id);

// Throws for a variable that would choose whose notes a session reads or writes, or that would take
// the place of what a step finds out.
void check_variables(const Requester& who, const Variables& variables);

// Throws for settings under which the steps that the session has done, or had approved, would stand
// for others: another agent, or another value for a variable that steps pass to their tools.
void check_changes(const Requester& who, const Session& session, const Settings& settings);

// Throws if a remote client's variables name a user, and the session is another's. So a back end
// that names its user in each request cannot be led into a stranger's session by an id.
void check_user_of(const Requester& who, const std::string& id, const Session& session,
                   const Variables& variables);

// Throws unless the requester may let a call run that waits for a person.
void require_approver(const Requester& who);

// The scopes that hold the notes of the requester's user, sorted.
[[nodiscard]] std::vector<Scope> own_scopes(const Requester& who);

// What an idempotency key is known by. Each user's keys are apart from all others'.
[[nodiscard]] std::string key_of_user(const std::string& key, const std::string& user);

}  // namespace perdure
