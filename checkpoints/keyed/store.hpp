#pragma once

// A whole Store on ordered keys, for a database on this machine whose transactions are serial. A
// subclass adds the locks that say who owns a session. The contract is that of Store.

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoints/store.hpp"

namespace perdure {

class OrderedKeys;
class StagingKeys;

// Each of a quota's places is a lock, so it ends with its process and leaves nothing in the store.
struct HeldPlace {
  std::string lane;  // With the agent's prefix. Empty if the session has no place.
  std::shared_ptr<void> of_agent;
  std::shared_ptr<void> of_user;
};

class KeyedStore : public Store {
 public:
  explicit KeyedStore(std::shared_ptr<OrderedKeys> keys);
  ~KeyedStore() override;

  Ownership own(const std::string& session) final;
  [[nodiscard]] bool is_shared() const final { return false; }
  void confirm(const Ownership&) final {}

  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count,
                               const Quotas& quotas) final;
  bool take_place(const Ownership& owner, const Quota& quota, const std::string& user) final;
  void leave_place(const Ownership& owner) final;
  int work_ready_fd() final { return -1; }
  bool post(const std::string& session, const InboxEntry& entry,
            const std::vector<SessionListing>& listings) final;
  bool may_have_mail(const Ownership& owner) final { return !inbox(owner).empty(); }
  std::vector<InboxEntry> inbox(const Ownership& owner) final;

  void commit_all(const std::vector<Write>& writes) final;
  void remove(const Ownership& owner) final;
  std::vector<std::string> sessions(const std::string& prefix) final;
  std::vector<std::string> leftovers() final;
  std::optional<Head> head(const std::string& session) final;
  Batch batch_holding(const std::string& session, Seq seq) final;
  std::optional<Snapshot> snapshot(const std::string& session, int turn) final;
  std::string blob(const std::string& hash) final;

  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) final;
  bool write_index(const std::vector<IndexChange>& changes,
                   const std::string& unless_present) final;
  std::vector<IndexRow> read_listings(const std::vector<KeyRange>& ranges, std::size_t limit) final;
  bool write_listings(const std::vector<SessionListing>& listings,
                      const std::string& unless_present) final;
  NoteStore& notes() final { return *notes_; }

 protected:
  // Finishes or removes what is left of large writes, with the deleted notes that those may hold.
  void settle_writes();

 private:
  class Claim;

  // Null if someone has the lock of this session or place. It lasts until the last copy goes.
  [[nodiscard]] virtual std::shared_ptr<void> try_lock(const std::string& name) = 0;
  // The lock of any one of `count` places. Null if all are taken.
  [[nodiscard]] std::shared_ptr<void> lock_place(const std::string& kind, std::size_t count);
  [[nodiscard]] std::optional<Ownership> try_to_own(const std::string& session);

  std::shared_ptr<OrderedKeys> keys_;
  std::unique_ptr<StagingKeys> note_keys_;  // The same, for all that uses the notes' rows.
  std::unique_ptr<NoteStore> notes_;

  std::mutex claiming_;
  std::size_t claims_ = 0;                         // So that agents take turns too.
  std::map<std::string, std::string> last_lanes_;  // By queue: the one that had the latest turn.
};

}  // namespace perdure
