#pragma once

// What a session keeps little of, read again from its log.

#include <functional>
#include <vector>

#include "checkpoints/journal.hpp"
#include "checkpoints/reader.hpp"

namespace perdure {

// Visits each call that succeeded or was settled as having happened. A
// settled one has the effect `once`.
void for_each_success(const Log& log, const std::function<void(const Call&)>& visit);

// The log of a session that exists, or for a fork that is not stored yet, its part of its parent's.
[[nodiscard]] Log stored_past(const Journal& journal);

}  // namespace perdure
