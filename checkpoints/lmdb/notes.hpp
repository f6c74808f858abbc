#pragma once

// The NoteStore of an LMDB store. Besides the scopes, it has these records:
//
//   q/ID            the seq as of which the session was last queued for indexing
//   s/ID/m/SCOPE    empty: the session has written notes in the scope of this name
//   s/ID/q          the seq up to which its notes are indexed
//   s/ID/x/m        the index of its history: the mark, the number of texts, and their length
//   s/ID/x/p/...    see lmdb_postings.hpp

#include <memory>
#include <string>

#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/note_store.hpp"

namespace perdure {

[[nodiscard]] std::unique_ptr<NoteStore> lmdb_notes(Database& database);

void queue_session(Transaction& transaction, const std::string& session, Seq seq);

// All that is not under the session's own keys.
void remove_notes_of(Transaction& transaction, const std::string& session);

}  // namespace perdure
