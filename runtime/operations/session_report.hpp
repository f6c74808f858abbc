#pragma once

// One session, as the JSON that `show --json` prints. None of these writes, or waits for an owner.

#include <optional>

#include "runtime/operations/place.hpp"
#include "support/json.hpp"

namespace perdure {

// For an agent without a model, the result of its last step. Null if there is none yet.
[[nodiscard]] Json answer_of(const Session& session);

// As it stands now, or after the calls of `turn` had finished.
[[nodiscard]] Json show_session(const Log& log, std::optional<int> turn = {});

// Null unless the workspace is named.
[[nodiscard]] Json files_report(const Session& session);

}  // namespace perdure
