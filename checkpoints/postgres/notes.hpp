#pragma once

#include <memory>

#include "checkpoints/note_store.hpp"
#include "checkpoints/postgres/client.hpp"

namespace perdure {

[[nodiscard]] std::unique_ptr<NoteStore> postgres_notes(Client& client);

}  // namespace perdure
