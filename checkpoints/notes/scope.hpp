#pragma once

// The records of one scope. In keys, a name that could be long is the start of its SHA-256.
//
//   m/NAME                    notes, their length, the last number, and the last note's thread
//   n/SCOPE/f/ORIGIN          the origin and its stamp, as JSON; not kept for a session
//   n/SCOPE/i/ID              the note's number
//   n/SCOPE/n/NUMBER          a note with its terms, as JSON
//   n/SCOPE/o/ORIGIN NUMBER   empty: that note is of this origin
//   n/SCOPE/p/...             see postings.hpp
//   n/SCOPE/r                 random, and new with every write to the scope
//   n/SCOPE/e/..., v/...      see vectors.hpp
//
// A `prefix` is the prefix_of() a scope. Damage throws, but does not stop a removal.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/keys.hpp"
#include "checkpoints/note_store.hpp"

namespace perdure {

struct ScopeTotals {
  std::uint64_t notes = 0;
  std::uint64_t length = 0;
  NoteNumber last = 0;
  std::string thread;
};

[[nodiscard]] std::string short_hash(std::string_view name);
[[nodiscard]] std::string totals_key(const std::string& scope);
[[nodiscard]] std::string prefix_of(const std::string& scope);
[[nodiscard]] std::string note_key(const std::string& prefix, NoteNumber number);
[[nodiscard]] std::string origin_prefix(const std::string& prefix, const std::string& origin);

// Every write to a scope watches it first, and either erases it or marks it as changed.
void watch_scope(Transaction& transaction, const std::string& scope);
void mark_changed(Transaction& transaction, const std::string& prefix);

[[nodiscard]] ScopeTotals read_totals(const Transaction& transaction, const std::string& scope);
[[nodiscard]] std::optional<Note> read_note(const Transaction& transaction,
                                            const std::string& prefix, NoteNumber number);
[[nodiscard]] std::map<std::string, std::string> read_stamps(const Transaction& transaction,
                                                             const std::string& prefix);

// There is at least one change, and all are to one scope.
NoteCounts change_scope(Transaction& transaction, std::span<const NoteChange> changes);

// For a migration: adds notes under the numbers that they have, which must be past all others. The
// scope then numbers its notes on from the `last` and `thread` of `end`.
void restore_notes(Transaction& transaction, const std::string& scope,
                   const std::vector<NewNote>& notes, const ScopeTotals& end);
void put_stamp(Transaction& transaction, const std::string& prefix, const std::string& origin,
               const std::string& stamp);

void erase_scope(Transaction& transaction, const std::string& scope);

}  // namespace perdure
