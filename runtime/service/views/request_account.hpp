#pragma once

#include "checkpoints/reader.hpp"
#include "support/json.hpp"

namespace perdure {

// What a request held and why, as `explain --json` prints it. `request` is its ModelAsked entry,
// and `session` is as of that entry, with its messages.
[[nodiscard]] Json account_report(const Log& log, const Entry& request, const Session& session);

}  // namespace perdure
