#pragma once

// How the effect ledger lies in the store's ordered keys. The rows are a cache of the logs, and are
// written in the same transaction as the events that they come from. They outlive a deleted session
// for as long as its family has another, since its effects did happen.
//
//   l/                                    present once the rows cover every log
//   l/FAMILY/m SESSION                    a member
//   l/FAMILY/x SESSION                    a member whose calls are to go with it
//   l/FAMILY/o TOOL CALL                  a call that is running or in doubt
//   l/FAMILY/d TOOL KEY IDENTITY LOG S    that log's latest such call that ended in state S
//   l/FAMILY/k NAME SEQ                   in some log, event SEQ is about a program's key NAME
//   l/FAMILY/r NAME SEQ CHILD             in some log, event SEQ came with a request's key NAME
//   l/FAMILY/t AGENT TOOL                 it has had `once` calls, and the agent had these others
//   l/FAMILY/u CALL                       a subagent's call that came into doubt
//   l/FAMILY/v CALL                       a subagent's call in which that began to undo its steps
//
// Each name in capitals is a checksum in hex. KEY is that of the parameters' names that the tool
// declared at the time, so a row that was written under another declaration is still found. LOG
// is that of a session and a nonce, as only the calls within one log have an order. AGENT is that
// of a subagent's name, and CHILD that of its id after its root's; a root has neither.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/store.hpp"
#include "state/ledger.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] std::string family_prefix(const std::string& family);

// How the rows of a program's key start, after their family's prefix.
[[nodiscard]] std::string call_key_prefix(const std::string& key);

// How the rows of a request's key start. The value of each is the rest of a session's id after its
// root's.
[[nodiscard]] std::string request_key_prefix(const std::string& key);

// What `event` changes, given the session `id` before it. The keys lack their family's prefix.
[[nodiscard]] std::vector<IndexChange> ledger_changes(const std::string& id, const Session& session,
                                                      const Event& event);

// Where the rows are that may bear on a call of `tool`, among those of the tool whose name has the
// checksum `name`.
[[nodiscard]] std::vector<KeyRange> ledger_ranges(const std::string& family, std::uint64_t name,
                                                  const Tool& tool, const Fingerprint& arguments);

// A family's few rows that are no entries, and tell how to judge those.
[[nodiscard]] KeyRange remarks_of(const std::string& family);

// Checksums of the names that `tool` may have had, by the remarks: those of tools with `once` calls
// which the agent of session `id` no longer has, and did not have beside `tool`.
[[nodiscard]] std::vector<std::uint64_t> former_names(const std::vector<IndexRow>& remarks,
                                                      const std::string& id, const Agent& agent,
                                                      const Tool& tool);

// Adds what the remarks say of the subagent that made the entry, and of those above that one.
void add_remarks(LedgerEntry& entry, const std::vector<IndexRow>& remarks);

// A row of an open call gives the state `running`, whatever has become of it.
[[nodiscard]] LedgerEntry entry_in(std::string_view row_value);

// The call of the root session under which the entry was made: its own, or that of its subagent.
[[nodiscard]] std::string root_call_of(const LedgerEntry& entry);

// Writes the rows of all logs, unless the store has them. A store of format 1 and a rescued one
// lack them. Any number of processes may call this at once.
void ensure_ledger(Store& store);

// The family's rows that do not follow from the logs of session `id` and its subagents, for a
// bundle to carry. They name no other session.
[[nodiscard]] Json foreign_rows(Store& store, const std::string& id, const Provenance& provenance);

// Reads what foreign_rows() gave. Throws a `damaged` Error if these are no such rows.
[[nodiscard]] std::vector<IndexChange> ledger_rows_in(const Json& rows);

// Those of them that the store lacks, with the family's prefix.
[[nodiscard]] std::vector<IndexChange> new_rows(Store& store, const std::string& family,
                                                std::vector<IndexChange> rows);

// Call it before a session is deleted, while its effects can still be put in the ledger. Nothing if
// it is a subagent, or is too damaged to tell.
[[nodiscard]] std::optional<std::string> family_name(Store& store, const std::string& id);

// Call it before a session is erased: its calls then go with it, even if its family lives on.
void disown_calls(Store& store, const std::string& id);

// Drops the rows of `family`, or else of every family, if none of its sessions is left. It also
// drops those of the disowned sessions that have gone.
void forget_ended_families(Store& store, const std::optional<std::string>& family = {});

}  // namespace perdure
