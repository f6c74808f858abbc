#pragma once

// For a process that runs one session, which others may post to or take meanwhile.

#include <optional>

#include "runtime/host/run.hpp"

namespace perdure {

// As resume_session(), but nothing if another process has the session.
[[nodiscard]] std::optional<Journal> try_to_resume(const OpenStore& storage, const Input& input);

// As resume_session(), and a message that answers the agent's question is recorded as that. If
// another process has the session, nothing is recorded.
[[nodiscard]] Journal resume_or_answer(const OpenStore& storage, Input input);

// The same, but if another process has the session, the message is queued for it and an `owned`
// Error says so.
[[nodiscard]] Journal resume_or_queue(const OpenStore& storage, Input input);

// Whether a message or a decision on a call is in the inbox. What was posted as a run was ending
// would otherwise wait for the next.
[[nodiscard]] bool has_news(const Log& log);

// As drive(), but it waits up to ten minutes for a database that is away, and then replaces
// `journal`. To the session, a lease that ran out meanwhile is a crash.
std::optional<int> drive_through_outages(Host& host, std::optional<Journal>& journal,
                                         const RunOptions& options);

}  // namespace perdure
