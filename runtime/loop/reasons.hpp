#pragma once

// Why a session has stopped or a call waits, in words for a person. The state holds only values.
// These sentences name no command or route, so every front end can use them and add its own advice.

#include <string>
#include <vector>

#include "state/session.hpp"

namespace perdure {

// Empty if there is nothing to say, as for one that is running or done.
[[nodiscard]] std::string describe_stop(const Session& session);

// The same for a stop with the status `failed`, which needs no session.
[[nodiscard]] std::string describe_failure(const Stopped& stop);

// For a call that waits or is in doubt.
[[nodiscard]] std::string describe_hold(const Call& call);
[[nodiscard]] std::string describe_hold(const ApprovalAsked& asked);

}  // namespace perdure
