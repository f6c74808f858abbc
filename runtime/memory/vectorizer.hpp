#pragma once

// Gives stored notes their vectors, on the event loop's thread. Dropping the Handle cancels the
// work, and the batches that were stored stay.

#include <cstddef>
#include <functional>
#include <string>

#include "runtime/memory/services.hpp"

namespace perdure {

// Whether the scope has notes without a vector of the agent's model.
[[nodiscard]] bool lacks_vectors(const Memory& memory, const std::string& scope);

// Embeds those, oldest first, and stops after about `most`. The store keeps each batch, and knows
// where to go on. `done` gets why it could not.
[[nodiscard]] Handle vectorize(const Memory& memory, std::string scope, std::size_t most,
                               std::function<void(Refusal)> done,
                               std::function<void(std::size_t embedded)> progress = {});

}  // namespace perdure
