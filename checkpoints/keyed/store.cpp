#include "checkpoints/keyed/store.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/keyed/index.hpp"
#include "checkpoints/keyed/lists.hpp"
#include "checkpoints/keyed/log.hpp"
#include "checkpoints/keyed/sharing.hpp"
#include "checkpoints/keyed/staging.hpp"
#include "checkpoints/notes/notes.hpp"

namespace perdure {
namespace {

void write_commit(Transaction& transaction, const Ownership& owner, const Commit& commit) {
  const std::string& session = owner.session;
  const HeadRow head = get_head_row(transaction, session).value_or(HeadRow());
  if (head.epoch > owner.epoch || head.seq != commit.expected) {
    throw Error(Error::Kind::owned, fmt::format("another process took session {} over", session));
  }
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
  for (const Batch& batch : commit.batches) {
    put_batch(transaction, session, batch);
  }
  for (const auto& [turn, bytes] : commit.snapshots) {
    put_checked(transaction, key_of(session, "p/") + number_bytes(turn), bytes);
  }
  if (commit.drained > head.drained) {
    transaction.erase_range(numbered(key_of(session, "i/"), {0, commit.drained}));
  }
  const Seq seq = commit.batches.empty() ? head.seq : commit.batches.back().span.last;
  if (commit.has_notes) {
    put_checked(transaction, backlog_key(session), number_bytes(seq));
  }
  put_head_row(
      transaction, session,
      {seq, owner.epoch, head.posted, std::max(head.drained, commit.drained), commit.summary});
}

}  // namespace

KeyedStore::KeyedStore(std::shared_ptr<OrderedKeys> keys)
    : keys_(std::move(keys)),
      note_keys_(std::make_unique<StagingKeys>(*keys_)),
      notes_(notes_on(*note_keys_)) {}

KeyedStore::~KeyedStore() = default;

void KeyedStore::settle_writes() { note_keys_->settle(); }

std::optional<Ownership> KeyedStore::try_to_own(const std::string& session) {
  Ownership owner{session, 1, try_lock(session)};
  if (!owner.lock) {
    return std::nullopt;
  }
  owner.place = std::make_shared<HeldPlace>();
  // Whoever deletes a damaged session must own it. Any commit will meet the damage again.
  static_cast<void>(damage_in([&] {
    keys_->read([&](const Transaction& transaction) {
      owner.epoch = get_head_row(transaction, session).value_or(HeadRow()).epoch + 1;
      owner.wake_count = wake_count_of(transaction, session);
    });
  }));
  return owner;
}

Ownership KeyedStore::own(const std::string& session) {
  std::optional<Ownership> owner = try_to_own(session);
  if (!owner) {
    throw session_is_busy(session);
  }
  return std::move(*owner);
}

bool KeyedStore::post(const std::string& session, const InboxEntry& entry,
                      const std::vector<SessionListing>& listings) {
  bool is_next = false;
  keys_->write([&](Transaction& transaction) {
    is_next = add_to_inbox(transaction, session, entry);
    if (is_next) {
      wake(transaction, root_of(session));
      put_listings(transaction, listings);
    }
  });
  return is_next;
}

// Every round asks. The commit that drains an entry erases it, so one look is mostly enough.
std::vector<InboxEntry> KeyedStore::inbox(const Ownership& owner) {
  return keys_->query([&](const Transaction& transaction) {
    return any_in(transaction, under(key_of(owner.session, "i/")))
               ? read_head(transaction, owner.session).value_or(Head()).inbox
               : std::vector<InboxEntry>();
  });
}

void KeyedStore::commit_all(const std::vector<Write>& writes) {
  const auto body = [&](Transaction& transaction) {
    for (const auto& [owner, commit] : writes) {
      write_commit(transaction, *owner, *commit);
    }
  };
  if (std::ranges::any_of(writes, &Commit::precedes_effect, &Write::commit)) {
    keys_->write_twice(body);
  } else {
    keys_->write(body);
  }
}

void KeyedStore::remove(const Ownership& owner) {
  note_keys_->write([&](Transaction& transaction) {
    remove_from_lists(transaction, owner.session);
    remove_notes_of(transaction, owner.session);
    remove_session(transaction, owner.session);
  });
}

std::vector<std::string> KeyedStore::sessions(const std::string& prefix) {
  return keys_->query([&](const Transaction& transaction) {
    std::vector<std::string> ids = names_under(transaction, head_key(prefix));
    for (std::string& id : ids) {
      id.insert(0, prefix);
    }
    return ids;
  });
}

// One that has events has lost its head, and is no leftover.
std::vector<std::string> KeyedStore::leftovers() {
  return keys_->query([&](const Transaction& transaction) {
    std::vector<std::string> ids = ids_with_records(transaction);
    std::erase_if(ids, [&](const std::string& id) {
      return transaction.get(head_key(id)) || any_in(transaction, under(key_of(id, "e/")));
    });
    return ids;
  });
}

// Whatever is reported of a session starts from its head.
std::optional<Head> KeyedStore::head(const std::string& session) {
  std::optional<Head> found =
      keys_->query([&](const Transaction& transaction) { return read_head(transaction, session); });
  keys_->await_durable();
  return found;
}

Batch KeyedStore::batch_holding(const std::string& session, Seq seq) {
  return keys_->query([&](const Transaction& transaction) {
    return get_batch(transaction, keeper_of_event(ancestries_in(transaction), session, seq), seq);
  });
}

std::optional<Snapshot> KeyedStore::snapshot(const std::string& session, int turn) {
  return keys_->query([&](const Transaction& transaction) {
    const std::string keeper = keeper_of_snapshot(ancestries_in(transaction), session, turn);
    const auto bytes = get_checked(transaction, key_of(keeper, "p/") + number_bytes(turn));
    return bytes ? std::optional(Snapshot{turn, std::string(*bytes)}) : std::nullopt;
  });
}

std::string KeyedStore::blob(const std::string& hash) {
  return keys_->query([&](const Transaction& transaction) {
    const std::optional<std::string_view> bytes = get_checked(transaction, blob_key(hash));
    if (!bytes) {
      throw Error(Error::Kind::damaged, "a blob is missing");
    }
    return std::string(*bytes);
  });
}

std::vector<IndexRow> KeyedStore::read_index(const std::vector<KeyRange>& ranges) {
  return keys_->query([&](const Transaction& transaction) {
    std::vector<IndexRow> found;
    for (const KeyRange& range : ranges) {
      for (const Row& row : index_rows(transaction, range)) {
        found.push_back({std::string(row.key), std::string(checked(row))});
      }
    }
    return found;
  });
}

std::vector<IndexRow> KeyedStore::read_listings(const std::vector<KeyRange>& ranges,
                                                std::size_t limit) {
  std::vector<IndexRow> rows = keys_->query([&](const Transaction& transaction) {
    std::vector<IndexRow> found;
    for (const KeyRange& range : ranges) {
      for (const Row& row : transaction.rows(range, limit)) {
        found.push_back({std::string(row.key), std::string(checked(row))});
      }
    }
    return found;
  });
  keys_->await_durable();  // Usage is reported from these alone.
  return rows;
}

bool KeyedStore::write_listings(const std::vector<SessionListing>& listings,
                                const std::string& unless_present) {
  bool is_absent = false;
  keys_->write([&](Transaction& transaction) {
    is_absent = unless_present.empty() || !transaction.get(unless_present);
    if (is_absent) {
      put_listings(transaction, listings);
    }
  });
  return is_absent;
}

bool KeyedStore::write_index(const std::vector<IndexChange>& changes,
                             const std::string& unless_present) {
  bool is_absent = false;
  keys_->write([&](Transaction& transaction) {
    is_absent = unless_present.empty() || index_rows(transaction, only(unless_present)).empty();
    if (is_absent) {
      apply_changes(transaction, changes);
    }
  });
  return is_absent;
}

}  // namespace perdure
