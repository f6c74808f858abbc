#pragma once

// Reports on sessions, as the JSON that `--json` prints. None of these writes, or waits for an
// owner.

#include <optional>
#include <string>

#include "runtime/operations/place.hpp"
#include "support/json.hpp"

namespace perdure {

struct Page {
  std::string after;  // The `cursor` of the last session of the page before.
  std::size_t limit = SIZE_MAX;
};

// Those that last started or stopped come first. A damaged session is listed as such, and a
// subagent only by its parent.
[[nodiscard]] Json list_sessions(const Place& place, const Page& page = {});

// For an agent without a model, the result of its last step. Null if there is none yet.
[[nodiscard]] Json answer_of(const Session& session);

// As it stands now, or after the calls of `turn` had finished.
[[nodiscard]] Json show_session(const Log& log, std::optional<int> turn = {});

// Every event and snapshot, with its size before compression.
[[nodiscard]] Json list_checkpoints(const Log& log);

// Null unless the workspace is named.
[[nodiscard]] Json files_report(const Session& session);

}  // namespace perdure
