#pragma once

// Writing a summary. It is for the loop's thread, and all that it is given by reference outlives
// its handle.

#include <functional>
#include <vector>

#include "checkpoints/journal.hpp"
#include "runtime/models/model.hpp"
#include "support/os/pool.hpp"

namespace perdure {

// Has `model` summarize as much of the span as one request holds, while the session goes on. It
// always ends in a Summarized, which names the failure if there is no summary to keep.
[[nodiscard]] Handle summarize(const Journal& journal, Model& model, Pool& pool,
                               const Secrets& secrets, SummaryBegan wanted,
                               std::function<void(std::vector<Event>)> done);

}  // namespace perdure
