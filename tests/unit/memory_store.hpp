#pragma once

#include <memory>

#include "checkpoints/store.hpp"

namespace perdure {

// A Store for the simulation: the code of the LMDB store, on ordered keys in memory.
[[nodiscard]] std::unique_ptr<Store> memory_store();

}  // namespace perdure
