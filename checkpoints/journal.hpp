#pragma once

// Writing a session. A Journal is for one thread at a time, and its store outlives it.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checkpoints/catalog_rows.hpp"
#include "checkpoints/ledger_index.hpp"
#include "checkpoints/store.hpp"
#include "state/session.hpp"
#include "support/json.hpp"

namespace perdure {

// A commit whose latest batches are not compressed yet, since that can be done on another thread.
struct DraftCommit : Commit {
  std::vector<Batch> plain;
};

void compress_batches(DraftCommit& draft);

// A session and the right to change it: the one writer of its log.
class Journal {
 public:
  // `session` is what the store holds, or an empty Session for a new one.
  Journal(Store& store, Ownership owner, Session session);

  // The first commit then takes the place of what the store has after `session`, up to `stored`.
  // `session` is as of a snapshot, or empty. Nothing shows until that commit.
  void rewrite(Seq stored, std::optional<Ancestry> ancestry = {});

  [[nodiscard]] const Session& session() const { return session_; }
  [[nodiscard]] const std::string& id() const { return owner_.session; }
  [[nodiscard]] Store& store() const { return *store_; }
  [[nodiscard]] const Ownership& owner() const { return owner_; }

  // What the session's family has done, up to its latest event. It refers to this object.
  [[nodiscard]] Ledger ledger();

  // A subagent's root, which is otherwise read when it is first needed.
  void set_root(Session root) { ledger_.set_root(std::move(root)); }

  // They are written in the transaction of the next commit.
  void add_index_rows(const std::vector<IndexChange>& rows);

  // Whether recording it reads the store, which otherwise only a commit does.
  [[nodiscard]] bool reads_to_record(const Event& event) const;

  // These change the session at once, and the store at the next commit.
  Entry record(Event event, Milliseconds now);
  void replay(const Entry& entry);  // For an import, which keeps no messages in memory.

  // A file's chunk, for the event `needed_by` or else the next. Several megabytes of them are
  // written ahead of the commit, but no event is: a call's result waits for all of its files.
  void add_blob(std::string hash, std::string_view content, Seq needed_by = 0);

  // Makes the blobs readable from the store, and commits no event.
  void store_blobs();

  // Records the decisions that wait in the inbox. One that has come too late is dropped.
  std::vector<Entry> drain_inbox(Milliseconds now);
  std::vector<Entry> record_inbox(const std::vector<InboxEntry>& inbox,
                                  Milliseconds now);  // As read.

  // Empties it up to this letter, and records nothing.
  void discard_inbox(std::uint64_t last);

  // Makes all that was recorded durable, in one transaction. If this throws, the session is ahead
  // of the store: drop the Journal, and start no effect.
  void commit();

  // The same for several sessions of one store, all or none.
  static void commit_all(const std::vector<Journal*>& journals);

  // A commit in two halves, for a caller that has it stored in between. Events may be recorded
  // meanwhile, for the next commit. That and the inbox must wait.
  [[nodiscard]] DraftCommit take_draft();
  void note_committed(Seq last);

  [[nodiscard]] bool has_changes() const;
  [[nodiscard]] Seq committed() const { return committed_; }

  // Of a fork, until its first commit.
  [[nodiscard]] const std::optional<Ancestry>& ancestry() const { return pending_.ancestry; }

 private:
  void prepare_commit();
  DraftCommit clear_pending();
  void reload_messages();
  void stage(const Entry& entry, std::vector<IndexChange>& ledger_rows);
  void note_blobs(std::size_t first, Seq needed_by);
  void stage_batch();
  void stage_snapshot();
  [[nodiscard]] const Json& packed_agent();

  Store* store_;
  Ownership owner_;
  Session session_;
  LedgerIndex ledger_;
  CatalogWriter catalog_;
  DraftCommit pending_;
  Seq committed_;
  std::size_t blob_bytes_ = 0;  // In pending_.
  bool rewriting_ = false;
  std::string lines_;  // Recorded events that are in no batch yet.
  Seq batched_;        // The last event before those.
  Seq sealed_;         // The last event of the last sealed batch.
  // The lines of this owner's batches since then, which saves reading them back.
  std::string unsealed_;
  bool has_new_status_ = false;  // From an event that was recorded since the last commit.
  Seq taken_up_;                 // The last event from before this owner.
  // The agent as the last snapshot held it, until an event changes it. That is seldom, and it is
  // large.
  std::optional<Json> packed_agent_;
};

}  // namespace perdure
