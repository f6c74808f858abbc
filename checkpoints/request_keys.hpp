#pragma once

// Tells a request that comes again by its idempotency key, however long ago it first came.

#include <string>

#include "checkpoints/reader.hpp"

namespace perdure {

// Whether an event with this key is in the log or the inbox of the session or of one of its
// subagents. It blocks, and its work does not grow with their logs.
[[nodiscard]] bool has_had_request(const Log& log, const std::string& key);

}  // namespace perdure
