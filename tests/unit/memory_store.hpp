#pragma once

#include <memory>

#include "checkpoints/store.hpp"

namespace perdure {

// A Store for the simulation, held to the same tests as the real ones. Its NoteStore indexes the
// sessions' histories, and refuses long-term notes.
[[nodiscard]] std::unique_ptr<Store> memory_store();

}  // namespace perdure
