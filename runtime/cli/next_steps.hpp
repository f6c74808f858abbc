#pragma once

// Tells a person what a session needs of them. `session` is its report, from show_session().

#include <string>

#include "runtime/cli/commands.hpp"
#include "support/json.hpp"

namespace perdure {

// Those that wait for an approval or an answer, and not to be settled.
[[nodiscard]] Json::Array calls_to_decide(const Json& session);

// One call with all of its arguments: nobody should approve what they cannot see.
[[nodiscard]] std::string call_text(const Json& call);

// The commands that move a session on. `store` is the --store option to repeat, if one was given.
[[nodiscard]] std::string next_steps_text(const Json& session, const std::string& store);

// Says what was recorded and how to go on, or prints the session as JSON. Returns the exit status.
int acknowledge(const Options& options, const Log& log, const std::string& what);

}  // namespace perdure
