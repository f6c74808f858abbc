#include "checkpoints/lmdb/sharing.hpp"

#include <algorithm>
#include <map>

#include <boost/algorithm/hex.hpp>

#include "checkpoints/lmdb/records.hpp"
#include "support/error.hpp"

namespace perdure {
namespace {

constexpr std::size_t hash_size = 32;

std::optional<Ancestry> ancestry_of(const Transaction& transaction, const std::string& session) {
  auto bytes = get_checked(transaction, key_of(session, "a"));
  if (!bytes) {
    return std::nullopt;
  }
  const Seq shared = take_number(*bytes);
  const auto turn = static_cast<int>(take_number(*bytes));
  return Ancestry{std::string(*bytes), shared, turn};
}

// Deleting must get past damage.
std::optional<Ancestry> sound_ancestry(const Transaction& transaction, const std::string& session) {
  const std::string key = key_of(session, "a");
  const auto value = transaction.get(key);
  return value && is_sound({key, *value}) ? ancestry_of(transaction, session) : std::nullopt;
}

void set_ancestry(Transaction& transaction, const std::string& session, const Ancestry& ancestry) {
  put_checked(transaction, key_of(session, "a"),
              number_bytes(ancestry.shared) + number_bytes(ancestry.shared_turn) + ancestry.parent);
  transaction.put(key_of(ancestry.parent, "f/") + session, "");
}

// 0 if the record is damaged, which keeps the blob for whoever may need it.
Seq needed_from(const Transaction& transaction, const std::string& key) {
  const Transaction::Row row{key, transaction.get(key).value()};
  return is_sound(row) ? number_after("", checked(row)) : 0;
}

void hold(Transaction& transaction, const std::string& session, const std::string& raw_hash,
          Seq seq) {
  const std::string key = key_of(session, "b/") + raw_hash;
  if (!transaction.get(key) || needed_from(transaction, key) > seq) {
    put_checked(transaction, key, number_bytes(seq));
    transaction.put("r/" + raw_hash + session, "");
  }
}

void hold_blobs_of(Transaction& transaction, const std::string& session, const std::string& holder,
                   Span needed) {
  const std::string prefix = key_of(holder, "b/");
  for_each_key(transaction, prefix, [&](const std::string& key) {
    if (const Seq seq = needed_from(transaction, key); seq == 0 || contains(needed, seq)) {
      hold(transaction, session, key.substr(prefix.size()), seq);
    }
  });
}

// A damaged record moves as it is, and stays damaged.
void copy_up_to(Transaction& transaction, const std::string& from, const std::string& to,
                std::uint64_t last) {
  for_each_key(transaction, from, [&](const std::string& key) {
    if (number_after(from, key) > last) {
      return;
    }
    const std::string value(transaction.get(key).value());
    if (is_sound({key, value})) {
      put_checked(transaction, to + key.substr(from.size()), checked({key, value}));
    } else {
      transaction.put(to + key.substr(from.size()), value);
    }
  });
}

void bequeath(Transaction& transaction, const std::string& session,
              const std::optional<Ancestry>& own) {
  std::map<std::string, Ancestry> forks;
  const std::string prefix = key_of(session, "f/");
  for_each_key(transaction, prefix, [&](const std::string& key) {
    if (const auto ancestry = sound_ancestry(transaction, key.substr(prefix.size()))) {
      forks[key.substr(prefix.size())] = *ancestry;
    }
  });
  if (forks.empty()) {
    return;
  }
  const auto [heir, share] =
      *std::ranges::max_element(forks, {}, [](const auto& fork) { return fork.second.shared; });
  copy_up_to(transaction, key_of(session, "e/"), key_of(heir, "e/"), share.shared);
  copy_up_to(transaction, key_of(session, "p/"), key_of(heir, "p/"), share.shared_turn);
  hold_blobs_of(transaction, heir, session, {0, share.shared});
  for (auto& [fork, ancestry] : forks) {
    if (fork != heir) {
      set_ancestry(transaction, fork, {heir, ancestry.shared, ancestry.shared_turn});
    } else if (own) {
      set_ancestry(transaction, heir,
                   {own->parent, std::min(own->shared, share.shared),
                    std::min(own->shared_turn, share.shared_turn)});
    } else {
      transaction.erase(key_of(heir, "a"));
    }
  }
}

}  // namespace

std::string blob_key(const std::string& hash) {
  check_blob_name(hash);
  return "b/" + boost::algorithm::unhex(hash);
}

void add_blob(Transaction& transaction, const std::string& session, const Blob& blob) {
  const std::string key = blob_key(blob.hash);
  if (const auto stored = transaction.get(key); !stored || !is_sound({key, *stored})) {
    put_checked(transaction, key, blob.bytes);
  }
  hold(transaction, session, key.substr(2), blob.seq);
}

void add_fork(Transaction& transaction, const std::string& session, const Ancestry& ancestry) {
  if (!transaction.get(head_key(ancestry.parent))) {
    throw bad_input("session " + ancestry.parent + " was deleted before it could be forked");
  }
  for (std::optional<Ancestry> link = ancestry; link;
       link = ancestry_of(transaction, link->parent)) {
    hold_blobs_of(transaction, session, link->parent, {ancestry.shared + 1, ancestry.forked_at});
  }
  if (ancestry.shared > 0) {
    set_ancestry(transaction, session, ancestry);
  }
}

std::string keeper_of_event(const Transaction& transaction, std::string session, Seq seq) {
  for (auto link = ancestry_of(transaction, session); link && seq <= link->shared;
       link = ancestry_of(transaction, session)) {
    session = link->parent;
  }
  return session;
}

std::string keeper_of_snapshot(const Transaction& transaction, std::string session, int turn) {
  for (auto link = ancestry_of(transaction, session); link && turn <= link->shared_turn;
       link = ancestry_of(transaction, session)) {
    session = link->parent;
  }
  return session;
}

void remove_session(Transaction& transaction, const std::string& session) {
  const std::optional<Ancestry> own = sound_ancestry(transaction, session);
  bequeath(transaction, session, own);
  if (own) {
    transaction.erase(key_of(own->parent, "f/") + session);
  }
  const std::string blobs = key_of(session, "b/");
  for_each_key(transaction, blobs, [&](const std::string& key) {
    const std::string holders = "r/" + key.substr(blobs.size());
    transaction.erase(holders + session);
    if (!transaction.seek(holders, holders)) {
      transaction.erase("b/" + key.substr(blobs.size()));
    }
  });
  erase_all(transaction, key_of(session, ""));
  transaction.erase(head_key(session));
}

void mend_sharing(Transaction& transaction, const std::set<std::string>& sessions) {
  for_each_key(transaction, "r/", [&](const std::string& key) {
    const std::string held = key_of(key.substr(2 + hash_size), "b/") + key.substr(2, hash_size);
    if (!transaction.get(held)) {
      put_checked(transaction, held, number_bytes(0));
    }
  });
  for (const std::string& session : sessions) {
    const std::string blobs = key_of(session, "b/");
    for_each_key(transaction, blobs, [&](const std::string& key) {
      transaction.put("r/" + key.substr(blobs.size()) + session, "");
    });
    if (const std::optional<Ancestry> ancestry = sound_ancestry(transaction, session)) {
      set_ancestry(transaction, session, *ancestry);
    }
  }
}

}  // namespace perdure
