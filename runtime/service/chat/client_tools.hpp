#pragma once

// The tools that a chat client runs itself. Their names are the client's to choose, so one may be
// that of a tool of the agent, or one that no provider takes. The session and the model then know
// the tool by another name, and the client by its own.

#include <string>
#include <vector>

#include "runtime/models/transcript.hpp"
#include "state/session.hpp"

namespace perdure {

// Renames those of `tools` that need it, and their calls in `lines`. `own` has the agent's tools.
// A tool gets the same name in every request, which the ledger relies on.
void name_client_tools(const Agent& own, std::vector<Tool>& tools, std::vector<Line>& lines);

[[nodiscard]] const std::string& name_for_client(const Tool& tool);

// Whether it is a call of one of the client's own tools, and waits for the client's result.
[[nodiscard]] bool awaits_client(const Session& session, const Call& call);

}  // namespace perdure
