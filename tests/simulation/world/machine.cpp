#include "world/machine.hpp"

#include <filesystem>

#include "memory_store.hpp"
#include "referees/chronicle.hpp"
#include "world/seams.hpp"

namespace perdure::sim {

namespace {

bool has_run_out(const Ownership& owner) {
  const std::shared_ptr<Lease> lease = lease_of(owner);
  return lease && !lease->lock;
}

Error lease_lost(const Ownership& owner) {
  return {Error::Kind::unavailable, "the lease on session " + owner.session + " has run out"};
}

}  // namespace

std::shared_ptr<Lease> lease_of(const Ownership& owner) {
  return std::static_pointer_cast<Lease>(owner.lock);
}

class Machine::WatchedStore final : public Store {
 public:
  std::unique_ptr<Store> real;
  Watcher* watcher = nullptr;
  bool shared = false;

  void commit_all(const std::vector<Write>& writes) override {
    for (const auto& [owner, commit] : writes) {
      // Once the next owner has committed, the real store has to refuse it.
      if (has_run_out(*owner) && head(owner->session).value_or(Head()).epoch <= owner->epoch) {
        throw lease_lost(*owner);
      }
    }
    watcher->cross(Boundary::before_commit, writes);
    real->commit_all(writes);
    watcher->committed(writes);
    watcher->cross(Boundary::after_commit, writes);
  }

  bool post(const std::string& id, const InboxEntry& entry,
            const std::vector<SessionListing>& listings) override {
    watcher->cross(Boundary::before_commit, {});
    if (!real->post(id, entry, listings)) {
      return false;
    }
    watcher->posted(id, entry);
    watcher->cross(Boundary::after_commit, {});
    return true;
  }

  void remove(const Ownership& owner) override {
    watcher->cross(Boundary::before_commit, {});
    real->remove(owner);
    watcher->cross(Boundary::after_commit, {});
  }

  bool write_index(const std::vector<IndexChange>& changes, const std::string& unless) override {
    watcher->require_alive();
    return real->write_index(changes, unless);
  }

  Ownership own(const std::string& id) override {
    watcher->require_alive();
    Ownership owner = real->own(id);
    lease(owner);
    return owner;
  }

  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count,
                               const Quotas& quotas) override {
    watcher->require_alive();
    std::vector<Ownership> owners = real->claim(agents, except, count, quotas);
    for (Ownership& owner : owners) {
      happened("session claimed", owner.session);
      lease(owner);
    }
    return owners;
  }

  bool take_place(const Ownership& owner, const Quota& quota, const std::string& user) override {
    return real->take_place(owner, quota, user);
  }

  void leave_place(const Ownership& owner) override { real->leave_place(owner); }

  void confirm(const Ownership& owner) override {
    if (has_run_out(owner)) {
      throw lease_lost(owner);
    }
    watcher->confirmed(lease_of(owner));
  }

  std::vector<InboxEntry> inbox(const Ownership& owner) override {
    if (has_run_out(owner)) {
      throw lease_lost(owner);
    }
    return real->inbox(owner);
  }

  [[nodiscard]] bool is_shared() const override { return shared; }
  int work_ready_fd() override { return -1; }

  bool is_owned(const std::string& id) override { return real->is_owned(id); }
  bool may_have_mail(const Ownership& owner) override { return real->may_have_mail(owner); }
  std::vector<std::string> leftovers() override { return real->leftovers(); }
  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) override {
    return real->read_index(ranges);
  }
  NoteStore& notes() override { return real->notes(); }
  std::vector<std::string> sessions(const std::string& prefix) override {
    return real->sessions(prefix);
  }
  std::vector<IndexRow> read_listings(const std::vector<KeyRange>& ranges,
                                      std::size_t limit) override {
    return real->read_listings(ranges, limit);
  }
  bool write_listings(const std::vector<SessionListing>& listings,
                      const std::string& unless) override {
    watcher->require_alive();
    return real->write_listings(listings, unless);
  }
  std::optional<Head> head(const std::string& id) override { return real->head(id); }
  Batch batch_holding(const std::string& id, Seq seq) override {
    return real->batch_holding(id, seq);
  }
  std::string blob(const std::string& hash) override { return real->blob(hash); }
  std::optional<Snapshot> snapshot(const std::string& id, int turn) override {
    return real->snapshot(id, turn);
  }

 private:
  void lease(Ownership& owner) const {
    owner.lock = std::make_shared<Lease>(Lease{owner.session, std::move(owner.lock)});
    watcher->leased(lease_of(owner));
  }
};

Machine::Machine(const std::string& directory, StoreKind kind)
    : storage_{.directory = directory, .store = std::make_unique<WatchedStore>()},
      on_lmdb_(kind.on_lmdb) {
  std::filesystem::create_directories(directory);  // A move keeps some room there.
  watched().shared = kind.is_shared;
  watched().real = memory_store();
  restart();
}

Machine::WatchedStore& Machine::watched() const {
  return static_cast<WatchedStore&>(*storage_.store);
}

std::string Machine::workspace_of(const std::string& id) const {
  return storage_.directory + "-" + id;
}

// NOLINTBEGIN(readability-make-member-function-const): both change the store that it owns.
void Machine::watch(Watcher* watcher) { watched().watcher = watcher; }

void Machine::restart() {
  if (on_lmdb_) {
    watched().real.reset();
    // A new store takes a name for its draft, and the one in memory does not.
    const auto names = seams.names;
    watched().real = open_lmdb_store(storage_.directory, Access::write);
    seams.names = names;
  }
}
// NOLINTEND(readability-make-member-function-const)

}  // namespace perdure::sim
