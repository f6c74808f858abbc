#pragma once

// Turns a conversation from elsewhere into events. These record and do not commit, so a refusal,
// which is thrown as bad input, leaves the store as it was.

#include "checkpoints/journal.hpp"
#include "runtime/models/transcript.hpp"
#include "support/secrets.hpp"

namespace perdure {

// Records a conversation as a new session's history. Its agent can run nothing, so it goes on only
// with an agent file. A call without a result has an unknown outcome.
void record_transcript(Journal& journal, const Transcript& transcript,
                       const WorkspaceSet& workspace, const std::string& request_key = {});

// Adds the messages to a session that has an agent and no open call.
void record_history(Journal& journal, const Transcript& transcript);

// A transcript is stored before any agent has named its secrets. This excludes the messages that
// hold one, and throws bad input if a call in doubt does, as that is never left out.
void exclude_secrets(Journal& journal, const Secrets& secrets);

}  // namespace perdure
