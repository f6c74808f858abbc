#pragma once

// A session's history in its store. It is indexed only once it is searched, and then only what is
// new, so a session that never searches writes nothing for it. Any thread may use these, but only
// one at a time may look up in a session.

#include <optional>
#include <string_view>

#include "checkpoints/reader.hpp"
#include "runtime/context/history.hpp"

namespace perdure {

// What is committed.
[[nodiscard]] History stored_history(const Log& log);

// Nothing if the index is still behind after a short stretch of work; then ask again.
[[nodiscard]] std::optional<Lookup> look_up_history(const Log& log, const Session& session,
                                                    std::string_view query);

}  // namespace perdure
