#pragma once

// What sessions have in common, as rows: blobs, and the history that forks share. Reading throws on
// damage, and deleting gets past it.

#include <set>
#include <string>

#include "checkpoints/forks.hpp"
#include "checkpoints/keys.hpp"

namespace perdure {

[[nodiscard]] std::string blob_key(const std::string& hash);
void add_blob(Transaction& transaction, const std::string& session, const Blob& blob);

// It refers to the transaction.
[[nodiscard]] AncestryOf ancestries_in(const Transaction& transaction);

void add_fork(Transaction& transaction, const std::string& session, const Ancestry& ancestry);

// What its forks do not inherit goes, as does each blob that no other session holds.
void remove_session(Transaction& transaction, const std::string& session);

// Each hold on a blob and each link to a parent is recorded at both ends. After records were lost,
// this restores one end from the other, so that no deletion takes what another session needs.
void mend_sharing(Transaction& transaction, const std::set<std::string>& sessions);

}  // namespace perdure
