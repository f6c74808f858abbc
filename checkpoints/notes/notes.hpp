#pragma once

// The NoteStore of every kind of store, on its ordered keys. Besides the scopes, it has these
// records:
//
//   o/HASH          a template that gives each user a scope
//   q/ID            the seq as of which the session was last queued for indexing
//   s/ID/m/SCOPE    empty: the session has written notes in the scope of this name
//   s/ID/q          the seq up to which its notes are indexed
//   s/ID/x/m        the index of its history: the mark, the number of texts, and their length
//   s/ID/x/p/...    see postings.hpp

#include <memory>
#include <string>

#include "checkpoints/keys.hpp"
#include "checkpoints/note_store.hpp"

namespace perdure {

// `keys` must outlive it.
[[nodiscard]] std::unique_ptr<NoteStore> notes_on(OrderedKeys& keys);

// A commit that has notes stores its last seq under this key.
[[nodiscard]] std::string backlog_key(const std::string& session);

// For the transaction that deletes the session. It gets past damage.
void remove_notes_of(Transaction& transaction, const std::string& session);

}  // namespace perdure
