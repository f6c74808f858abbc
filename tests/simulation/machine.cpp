#include "machine.hpp"

#include "memory_store.hpp"

namespace perdure::sim {

class Machine::WatchedStore final : public Store {
 public:
  std::unique_ptr<Store> real;
  Watcher* watcher = nullptr;

  void commit_all(const std::vector<Write>& writes) override {
    watcher->cross(Boundary::before_commit);
    real->commit_all(writes);
    for (const Write& write : writes) {
      watcher->committed(write);
    }
    watcher->cross(Boundary::after_commit);
  }

  bool post(const std::string& id, const InboxEntry& letter) override {
    watcher->cross(Boundary::before_commit);
    if (!real->post(id, letter)) {
      return false;
    }
    watcher->posted(letter);
    watcher->cross(Boundary::after_commit);
    return true;
  }

  void remove(const Ownership& owner) override {
    watcher->before_removal();
    real->remove(owner);
  }

  // With the lock in a box, which revoke() can empty.
  Ownership own(const std::string& id) override {
    Ownership owner = real->own(id);
    owner.lock = std::make_shared<Handle>(std::move(owner.lock));
    return owner;
  }

  bool is_owned(const std::string& id) override { return real->is_owned(id); }
  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count) override {
    return real->claim(agents, except, count);
  }
  [[nodiscard]] bool is_shared() const override { return real->is_shared(); }
  void confirm(const Ownership& owner) override { real->confirm(owner); }
  std::vector<InboxEntry> inbox(const Ownership& owner) override { return real->inbox(owner); }
  bool may_have_mail(const Ownership& owner) override { return real->may_have_mail(owner); }
  int work_ready_fd() override { return real->work_ready_fd(); }
  std::vector<std::string> leftovers() override { return real->leftovers(); }
  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) override {
    return real->read_index(ranges);
  }
  bool write_index(const std::vector<IndexChange>& changes, const std::string& unless) override {
    return real->write_index(changes, unless);
  }
  NoteStore& notes() override { return real->notes(); }
  std::vector<std::string> sessions(const std::string& prefix) override {
    return real->sessions(prefix);
  }
  std::vector<Listed> recent(const Listed& after, std::size_t count) override {
    return real->recent(after, count);
  }
  std::optional<Head> head(const std::string& id) override { return real->head(id); }
  Batch batch_holding(const std::string& id, Seq seq) override {
    return real->batch_holding(id, seq);
  }
  std::string blob(const std::string& hash) override { return real->blob(hash); }
  std::optional<Snapshot> snapshot(const std::string& id, int turn) override {
    return real->snapshot(id, turn);
  }
};

Machine::Machine(const std::string& directory, bool on_lmdb)
    : storage_{.directory = directory, .store = std::make_unique<WatchedStore>()},
      on_lmdb_(on_lmdb) {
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
    watched().real = open_lmdb_store(storage_.directory, Access::write);
  }
}
// NOLINTEND(readability-make-member-function-const)

void Machine::revoke(const Ownership& owner) { static_cast<Handle*>(owner.lock.get())->reset(); }

}  // namespace perdure::sim
