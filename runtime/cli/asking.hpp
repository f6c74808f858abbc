#pragma once

#include "runtime/sessions/open_store.hpp"
#include "support/json.hpp"

namespace perdure {

enum class Asked { undecided, decided, interrupted };

// Asks the person at the terminal about each call that waits in a session's report, and posts the
// decisions. It stops at the first that is put off, and at Ctrl-C.
Asked ask_for_decisions(const OpenStore& storage, const Json& session);

}  // namespace perdure
