#pragma once

// What a store keeps, beside the log, of the sessions that it hands to other servers. The log of
// such a session ends with its bar, so that it stays a prefix of the log that goes on elsewhere.

#include <string>

#include "checkpoints/store.hpp"
#include "state/lifecycle.hpp"

namespace perdure {

// The name that a move of this session owns for as long as it is under way. No id has a space.
[[nodiscard]] inline std::string move_lock(const std::string& id) { return id + " move"; }

// Whether a move that has asked for the session is still under way.
[[nodiscard]] bool is_leaving(Store& store, const std::string& id, const Lifecycle& lifecycle);

// The URL at which the server said that the session has arrived. It is empty until one has.
[[nodiscard]] std::string arrival_url(Store& store, const Moved& move);
void mark_arrival(Store& store, const Moved& move, const std::string& url);

// Whether this store may have the only copy of a session that it has barred for a server.
[[nodiscard]] bool is_unfinished(Store& store, const Moved& move);

}  // namespace perdure
