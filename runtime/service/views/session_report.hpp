#pragma once

// One session, as the JSON that `show --json` prints. None of these writes, or waits for an owner.

#include <optional>

#include "runtime/sessions/open_store.hpp"
#include "support/json.hpp"

namespace perdure {

// As it stands now, or after the calls of `turn` had finished.
[[nodiscard]] Json show_session(const Log& log, std::optional<int> turn = {});

// Null unless the workspace is named.
[[nodiscard]] Json files_report(const Session& session);

}  // namespace perdure
