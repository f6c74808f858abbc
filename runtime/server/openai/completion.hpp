#pragma once

// Answers one Chat Completions request.

#include "runtime/server/rest/routes.hpp"

namespace perdure {

void answer_chat(ApiCall& call);

}  // namespace perdure
