#pragma once

// One session's view of its family's effect ledger: the store's rows, and those of its own that are
// not committed yet. Its Journal owns it. Damage is thrown, and never read as an absent entry.

#include <optional>
#include <string>
#include <vector>

#include "checkpoints/store.hpp"
#include "state/ledger.hpp"

namespace perdure {

class LedgerIndex {
 public:
  LedgerIndex(Store& store, std::string id) : store_(&store), id_(std::move(id)) {}

  // A subagent is judged as part of its root. Call this if the store does not have that one yet.
  void set_root(Session root) { root_ = std::move(root); }

  // The start of the keys of the session's family.
  [[nodiscard]] std::string prefix(const Session& session);

  // Keeps what an event changed, until note_committed() covers `seq`.
  void note(Seq seq, const std::vector<IndexChange>& changes, EarlierCall call);
  void note_committed(Seq last);

  // As the two functions of a Ledger.
  [[nodiscard]] std::vector<LedgerEntry> entries_for(const Session& session, const Call& call);
  [[nodiscard]] std::optional<EarlierCall> look_up(const LedgerEntry& entry) const;

 private:
  struct Uncommitted {
    Seq seq;
    std::vector<IndexChange> changes;
    EarlierCall call;
  };

  [[nodiscard]] const Session* root(const Session* session);
  [[nodiscard]] std::vector<IndexRow> read(const std::vector<KeyRange>& ranges);
  [[nodiscard]] std::vector<LedgerEntry> stored_entries(const Session& session, const Call& call);

  Store* store_;
  std::string id_;
  std::optional<Session> root_;  // For a subagent. Its root stands still while it works.
  std::vector<Uncommitted> uncommitted_;
  bool is_complete_ = false;  // The store is known to have the rows of all logs.
};

}  // namespace perdure
