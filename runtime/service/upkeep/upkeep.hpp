#pragma once

// Looking after a store as a whole.

#include <optional>
#include <string>

#include "runtime/sessions/open_store.hpp"
#include "support/json.hpp"

namespace perdure {

// One session, or all for an empty id: [{id, sound, events, last_good_turn, damage}]. After all
// sessions comes each scope of notes: {scope, sound, notes, damage}.
[[nodiscard]] Json verify_store(const OpenStore& storage, const std::string& id);

struct GcOptions {
  // Deletes the sessions that are done, cancelled or moved, and have not changed for this long.
  std::optional<Milliseconds> older_than;
  bool dry_run = false;
};

// Also removes what killed imports left, and shrinks the file if no other process has it open.
Json collect_garbage(OpenStore storage, const GcOptions& options);

// `directory` becomes a store. It must not be one already.
void back_up_store(const OpenStore& storage, const std::string& directory);

// Removes its subagents and the stored copies of its scripts too. Works on a damaged one too.
void delete_session(const OpenStore& storage, const std::string& id);

}  // namespace perdure
