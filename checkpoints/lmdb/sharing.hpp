#pragma once

// What sessions in an LMDB store have in common: blobs, and the history that forks share.

#include <set>
#include <string>

#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

[[nodiscard]] std::string blob_key(const std::string& hash);
void add_blob(Transaction& transaction, const std::string& session, const Blob& blob);

void add_fork(Transaction& transaction, const std::string& session, const Ancestry& ancestry);

// The session, or the ancestor, under whose id an event or a snapshot of `session` is stored.
[[nodiscard]] std::string keeper_of_event(const Transaction& transaction, std::string session,
                                          Seq seq);
[[nodiscard]] std::string keeper_of_snapshot(const Transaction& transaction, std::string session,
                                             int turn);

// The fork that shares most with the session takes that over. The rest goes, as does each blob that
// no other session holds.
void remove_session(Transaction& transaction, const std::string& session);

// Each hold on a blob and each link to a parent is recorded at both ends. After records were lost,
// this restores one end from the other, so that no deletion takes what another session needs.
void mend_sharing(Transaction& transaction, const std::set<std::string>& sessions);

}  // namespace perdure
