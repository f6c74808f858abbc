#pragma once

// Where an agent's own files are on this machine. Any thread may use these. A script that cannot be
// read or unpacked is thrown.

#include <string>
#include <vector>

#include "state/definition/agent.hpp"

namespace perdure {

// The directory that the agent's scripts run from. That is the agent file's own while they are
// there unchanged, so that they find their neighbours. Otherwise it is under `unpack_into`, where
// the session's copies are written.
[[nodiscard]] std::string locate_scripts(const Agent& agent, const std::string& unpack_into);

// Where the agent file and all that it names were read from.
[[nodiscard]] std::vector<std::string> original_paths(const Agent& agent);

}  // namespace perdure
