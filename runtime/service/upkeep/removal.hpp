#pragma once

// The steps that deletion, expiry and erasure share. A kill between any two of them leaves a sound
// store, and the same operation or remove_remains() then does the rest.

#include <optional>
#include <string>

#include "runtime/sessions/open_store.hpp"

namespace perdure {

// With its subagents, its notes and Perdure's copies of its files. Its usage is kept. It works
// on a damaged session.
void remove_owned(const OpenStore& storage, const Ownership& owner);

// What killed imports and deletions left, and the files here of sessions that another machine has
// deleted.
void remove_remains(const OpenStore& storage);

// Takes the bytes of all that was removed out of an LMDB store's folder. False if another process
// has the store open, and for a database, which reclaims space by itself.
[[nodiscard]] bool rewrite_store(const OpenStore& storage);

// For when that could not be done. `removed` names what is gone.
[[nodiscard]] Error bytes_remain(const OpenStore& storage, const std::string& removed);

}  // namespace perdure
