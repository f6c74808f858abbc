#pragma once

// What a session looks up: what it asks of long-term memory, how it is shown the answer, and its
// own history in the store. Only the history is read here, which blocks.

#include <optional>
#include <string>
#include <string_view>

#include "checkpoints/reader.hpp"
#include "runtime/context/history.hpp"
#include "runtime/context/packer.hpp"
#include "runtime/memory/searching.hpp"

namespace perdure {

// It points into the session, which has this id.
[[nodiscard]] NoteQuery note_query(const Session& session, const std::string& id, std::string text);

// The best that fit and are not in view already. A store that failed is one more warning.
[[nodiscard]] Consulted consulted(const Session& session, const Consult& wanted,
                                  SearchResult result, const Secrets& secrets);

// For the result of `recall`, of which they take at most half.
[[nodiscard]] std::string recalled_notes(const Session& session, SearchResult result,
                                         const Secrets& secrets);

// A session's history in its store. It is indexed only once it is searched, and then only what is
// new, so a session that never searches writes nothing for it. Any thread may use these, but only
// one at a time may look up in a session.

// What is committed.
[[nodiscard]] History stored_history(const Log& log);

// Nothing if the index is still behind after a short stretch of work; then ask again.
[[nodiscard]] std::optional<Lookup> look_up_history(const Log& log, const Session& session,
                                                    std::string_view query);

}  // namespace perdure
