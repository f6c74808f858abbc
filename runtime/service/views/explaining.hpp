#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoints/reader.hpp"
#include "support/json.hpp"

namespace perdure {

struct Explanation {
  std::string request;  // Rebuilt from the log, and proved by its hash to be what was sent.
  Json account;
};

// For the last request of `turn`, or of the session. The request then loses the turns `without`.
[[nodiscard]] Explanation explain_request(const Log& log, std::optional<int> turn,
                                          const std::vector<Span>& without = {});

// Sends that request again, and reports the new reply beside the old. Runs no tool, stores nothing.
[[nodiscard]] Json ask_again(const Log& log, std::optional<int> turn,
                             const std::vector<Span>& without);

}  // namespace perdure
