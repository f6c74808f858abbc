#pragma once

// Takes one Chat Completions request from its arrival to its response. What blocks is done on the
// pool. A client that leaves is given nothing more, and its session runs on.

#include "runtime/server/rest/routes.hpp"

namespace perdure {

void answer_chat(ApiCall& call);

}  // namespace perdure
