#pragma once

// What a session keeps little of, read again from its log.

#include <functional>
#include <vector>

#include "checkpoints/journal.hpp"
#include "checkpoints/reader.hpp"

namespace perdure {

// Visits each call that succeeded or was settled as having happened, and the seq of its result. A
// settled one has the effect `once`.
void for_each_success(const Log& log, const std::function<void(const Call&, Seq)>& visit);

// The log of a session that exists, or for a fork that is not stored yet, its part of its parent's.
[[nodiscard]] Log stored_past(const Journal& journal);

// Its latest successes, under the keys that `agent` declares and the session's does not.
[[nodiscard]] std::vector<KeyedEffect> rekeyed_effects(const Journal& journal, const Agent& agent);

}  // namespace perdure
