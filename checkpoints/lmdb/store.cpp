#include "checkpoints/lmdb/store.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include <fmt/core.h>
#include <sys/stat.h>

#include "checkpoints/family.hpp"
#include "checkpoints/lmdb/batches.hpp"
#include "checkpoints/lmdb/heads.hpp"
#include "checkpoints/lmdb/lists.hpp"
#include "checkpoints/lmdb/notes.hpp"
#include "checkpoints/lmdb/records.hpp"
#include "checkpoints/lmdb/rescue.hpp"
#include "checkpoints/lmdb/sharing.hpp"
#include "support/error.hpp"
#include "support/os/lock.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view in_use = "store";  // The lock that all who have it open share.

void apply_changes(Transaction& transaction, const std::vector<IndexChange>& changes) {
  for (const auto& [key, value] : changes) {
    if (value) {
      put_checked(transaction, key, *value);
    } else {
      transaction.erase(key);
    }
  }
}

void write_commit(Transaction& transaction, const Ownership& owner, const Commit& commit) {
  const std::string& session = owner.session;
  const HeadRow head = get_head_row(transaction, session).value_or(HeadRow());
  if (head.epoch > owner.epoch || head.seq != commit.expected) {
    throw Error(Error::Kind::owned, fmt::format("another process took session {} over", session));
  }
  mark_format(transaction);
  apply_changes(transaction, commit.index);
  for (const Blob& blob : commit.blobs) {
    add_blob(transaction, session, blob);
  }
  if (commit.summary.empty()) {
    return;
  }
  if (commit.ancestry) {
    add_fork(transaction, session, *commit.ancestry);
  }
  update_lists(transaction, owner, commit);
  Seq seq = head.seq;
  for (const Batch& batch : commit.batches) {
    put_batch(transaction, session, batch, std::exchange(seq, batch.span.last));
  }
  for (const auto& [turn, bytes] : commit.snapshots) {
    put_checked(transaction, key_of(session, "p/") + number_bytes(turn), bytes);
  }
  erase_numbered(transaction, key_of(session, "i/"), {head.drained + 1, commit.drained});
  if (commit.has_notes) {
    queue_session(transaction, session, seq);
  }
  put_head_row(
      transaction, session,
      {seq, owner.epoch, head.posted, std::max(head.drained, commit.drained), commit.summary});
}

// Syncs each new directory into its parent: a commit is no more durable than the path to it.
void make_private_directory(const std::filesystem::path& directory) {
  if (std::filesystem::is_directory(directory)) {
    return;
  }
  make_private_directory(directory.parent_path());
  if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) {
    throw system_failure("cannot create the store in " + directory.string());
  }
  sync_directory(directory.parent_path());
}

class LmdbStore final : public LocalStore {
 public:
  LmdbStore(const std::string& directory, Access access)
      : directory_(directory),
        lock_file_(lock_file_of(directory)),
        in_use_(shared_lock(lock_file_, in_use)),
        database_(directory, access == Access::write),
        notes_(lmdb_notes(database_)) {
    if (access == Access::write) {
      check_format();
    } else {
      static_cast<void>(damage_in([this] { check_format(); }));  // It goes on, to what is sound.
    }
  }

  Ownership own(const std::string& session) override {
    std::optional<Ownership> owner = try_to_own(session);
    if (!owner) {
      throw session_is_busy(session);
    }
    return std::move(*owner);
  }

  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count) override {
    std::vector<std::string> ids;
    database_.read(
        [&](const Transaction& transaction) { ids = list_claimable(transaction, agents); });
    std::vector<Ownership> owners;
    for (auto id = ids.begin(); id != ids.end() && owners.size() < count; ++id) {
      if (std::optional<Ownership> owner = except.contains(*id) ? std::nullopt : try_to_own(*id)) {
        owners.push_back(std::move(*owner));
      }
    }
    return owners;
  }

  [[nodiscard]] bool is_shared() const override { return false; }
  void confirm(const Ownership&) override {}
  int work_ready_fd() override { return -1; }

  std::vector<InboxEntry> inbox(const Ownership& owner) override {
    return head(owner.session).value_or(Head()).inbox;
  }

  bool is_owned(const std::string& session) override {
    return is_locked(lock_file_, "session:" + session);
  }

  void commit_all(const std::vector<Write>& writes) override {
    database_.write([&](Transaction& transaction) {
      for (const auto& [owner, commit] : writes) {
        write_commit(transaction, *owner, *commit);
      }
    });
  }

  SideThread* writer() override { return &database_.writer(); }

  void remove(const Ownership& owner) override {
    database_.write([&](Transaction& transaction) {
      remove_from_lists(transaction, owner.session);
      remove_notes_of(transaction, owner.session);
      remove_session(transaction, owner.session);
    });
  }

  std::vector<std::string> leftovers() override {
    std::vector<std::string> ids;
    database_.read([&](const Transaction& transaction) {
      // '0' is the character after '/', so each seek skips one session's records.
      for (auto row = transaction.seek("s/", "s/"); row;) {
        const std::string id(row->key.substr(2, row->key.find('/', 2) - 2));
        if (!transaction.get(head_key(id))) {
          ids.push_back(id);
        }
        row = transaction.seek("s/" + id + '0', "s/");
      }
    });
    return ids;
  }

  void verify_file() override {
    database_.verify();
    check_format();
    database_.read(check_bookkeeping);
  }

  void back_up(const std::string& directory) override {
    make_private_directory(directory);
    const Refusal damage = damage_in([&] {
      check_format();
      database_.read(check_bookkeeping);
      database_.copy_to(directory);
    });
    if (damage) {
      throw Error(Error::Kind::damaged,
                  make_exclusive(in_use_, in_use)
                      ? rescue_store(directory_, directory)
                      : *damage + "; first stop the other processes that use it");
    }
  }

  bool shrink() override {
    if (!make_exclusive(in_use_, in_use)) {
      return false;
    }
    // The draft of a compaction that was killed has what has been deleted since.
    for (const auto& entry : std::filesystem::directory_iterator(directory_)) {
      if (entry.is_regular_file() && entry.path().filename().string().starts_with(".perdure-")) {
        std::filesystem::remove(entry.path());
      }
    }
    database_.compact();
    return true;
  }

  bool post(const std::string& session, const InboxEntry& letter) override {
    bool next = false;
    database_.write([&](Transaction& transaction) {
      next = add_letter(transaction, session, letter);
      if (next) {
        poke(transaction, root_of(session));
      }
    });
    return next;
  }

  std::vector<std::string> sessions(const std::string& prefix) override {
    std::vector<std::string> ids;
    database_.read([&](const Transaction& transaction) {
      for_each_key(transaction, head_key(prefix),
                   [&](const std::string& key) { ids.push_back(key.substr(head_key("").size())); });
    });
    return ids;
  }

  std::vector<Listed> recent(const Listed& after, std::size_t count) override {
    std::vector<Listed> found;
    database_.read(
        [&](const Transaction& transaction) { found = list_recent(transaction, after, count); });
    return found;
  }

  std::optional<Head> head(const std::string& session) override {
    std::optional<Head> head;
    database_.read([&](const Transaction& transaction) { head = read_head(transaction, session); });
    return head;
  }

  Batch batch_holding(const std::string& session, Seq seq) override {
    Batch batch;
    database_.read([&](const Transaction& transaction) {
      batch = find_batch(transaction, keeper_of_event(transaction, session, seq), seq)
                  .value_or(Batch());
    });
    if (!contains(batch.span, seq)) {
      throw Error(Error::Kind::damaged, "a record is missing");
    }
    return batch;
  }

  std::string blob(const std::string& hash) override {
    std::optional<std::string> bytes;
    database_.read(
        [&](const Transaction& transaction) { bytes = get_checked(transaction, blob_key(hash)); });
    if (!bytes) {
      throw Error(Error::Kind::damaged, "a blob is missing");
    }
    return std::move(*bytes);
  }

  std::optional<Snapshot> snapshot(const std::string& session, int turn) override {
    std::optional<std::string> bytes;
    database_.read([&](const Transaction& transaction) {
      bytes =
          get_checked(transaction, key_of(keeper_of_snapshot(transaction, session, turn), "p/") +
                                       number_bytes(turn));
    });
    return bytes ? std::optional(Snapshot{turn, std::move(*bytes)}) : std::nullopt;
  }

  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) override {
    std::vector<IndexRow> rows;
    database_.read([&](const Transaction& transaction) {
      for (const auto& [first, end] : ranges) {
        for (auto row = transaction.seek(first, ""); row && row->key < end;
             row = transaction.seek(rows.back().key + '\0', "")) {
          rows.push_back({std::string(row->key), std::string(checked(*row))});
        }
      }
    });
    return rows;
  }

  bool write_index(const std::vector<IndexChange>& changes,
                   const std::string& unless_present) override {
    bool written = false;
    database_.write([&](Transaction& transaction) {
      written = unless_present.empty() || !transaction.get(unless_present);
      if (written) {
        mark_format(transaction);
        apply_changes(transaction, changes);
      }
    });
    return written;
  }

  NoteStore& notes() override { return *notes_; }

 private:
  void check_format() {
    database_.read([&](const Transaction& transaction) {
      const std::optional<std::string_view> format = transaction.get(format_key);
      if (format ? !is_sound({format_key, *format}) : transaction.seek("\x01", "").has_value()) {
        throw transaction.damage("it does not say its format");
      }
      if (format && checked({format_key, *format}) != format_version &&
          checked({format_key, *format}) != previous_format) {
        throw other_format(directory_, brief(checked({format_key, *format}), 20), format_version);
      }
    });
  }

  std::optional<Ownership> try_to_own(const std::string& session) {
    Descriptor lock = try_exclusive_lock(lock_file_, "session:" + session);
    if (!lock) {
      return std::nullopt;
    }
    const auto held = std::make_shared<Descriptor>(std::move(lock));
    Ownership owner{session, 1, {held.get(), [held](void*) { unlock(*held); }}};
    // Whoever deletes a damaged session must own it. Any commit will meet the damage again.
    static_cast<void>(damage_in([&] {
      database_.read([&](const Transaction& transaction) {
        owner.epoch += get_head_row(transaction, session).value_or(HeadRow()).epoch;
        owner.wake_count = pokes_of(transaction, session);
      });
    }));
    return owner;
  }

  std::string directory_;
  std::string lock_file_;
  Descriptor in_use_;
  Database database_;
  std::unique_ptr<NoteStore> notes_;
};

}  // namespace

bool store_exists(const std::string& directory) { return Database::exists(directory); }

std::unique_ptr<LocalStore> open_lmdb_store(const std::string& directory, Access access) {
  if (access == Access::write && !store_exists(directory)) {
    make_private_directory(std::filesystem::absolute(directory));
    Database::create(directory);
  }
  return std::make_unique<LmdbStore>(directory, access);
}

std::string lock_file_of(const std::string& directory) { return directory + "/owners.lock"; }

}  // namespace perdure
