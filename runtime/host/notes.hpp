#pragma once

// Connects long-term memory to a host, and indexes the notes that sessions have written.

#include <functional>

#include "runtime/host/run.hpp"

namespace perdure {

// The store's notes, with the models, settings and secrets of `agent`.
[[nodiscard]] Memory memory_of(Host& host, const Agent& agent);

// Goes once through the sessions whose notes are not indexed yet, in short steps of the loop. Any
// number of processes may. What fails is logged, and left for the next time.
[[nodiscard]] Handle index_in_background(Host& host, std::function<void()> done);

// The same for a person who waits: it runs the loop itself, and leaves vectors to the next search.
void index_now(Host& host);

}  // namespace perdure
