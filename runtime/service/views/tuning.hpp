#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/sessions/open_store.hpp"
#include "support/json.hpp"

namespace perdure {

struct TuneOptions {
  std::vector<std::string> sources;  // Transcript files, or the ids of stored sessions.
  std::string agent_file;            // Its [context] and window, in place of the defaults.
  std::size_t window = 0;
};

// Replays the conversations under every mode, calling no model. Reports each mode against sending
// the whole history, and settings that suit the conversations' sizes.
[[nodiscard]] Json tune(const OpenStore& storage, const TuneOptions& options);

}  // namespace perdure
