#include "checkpoints/keyed/sharing.hpp"

#include <map>

#include <boost/algorithm/hex.hpp>

#include "checkpoints/keyed/log.hpp"

namespace perdure {
namespace {

constexpr std::size_t hash_size = 32;

std::optional<Ancestry> ancestry_in(std::optional<std::string_view> bytes) {
  if (!bytes) {
    return std::nullopt;
  }
  const Seq shared = take_number(*bytes);
  const auto turn = static_cast<int>(take_number(*bytes));
  return Ancestry{std::string(*bytes), shared, turn};
}

std::optional<Ancestry> sound_ancestry(const Transaction& transaction, const std::string& session) {
  return ancestry_in(get_if_sound(transaction, key_of(session, "a")));
}

void set_ancestry(Transaction& transaction, const std::string& session, const Ancestry& ancestry) {
  if (ancestry.parent.empty()) {
    transaction.erase(key_of(session, "a"));
    return;
  }
  put_checked(transaction, key_of(session, "a"),
              number_bytes(ancestry.shared) + number_bytes(ancestry.shared_turn) + ancestry.parent);
  transaction.put(key_of(ancestry.parent, "f/") + session, "");
}

// A damaged hold reads as 0, which keeps the blob for whoever may need it.
void hold(Transaction& transaction, const std::string& session, const std::string& raw_hash,
          Seq seq) {
  const std::string key = key_of(session, "b/") + raw_hash;
  if (!transaction.get(key) || number_at(transaction, key) > seq) {
    put_checked(transaction, key, number_bytes(seq));
    transaction.put("r/" + raw_hash + session, "");
  }
}

void share(Transaction& transaction, const Sharing& plan) {
  for (const auto& [to, from, needed] : plan.holds) {
    const std::string prefix = key_of(from, "b/");
    for (const std::string& hash : names_under(transaction, prefix)) {
      if (const Seq seq = number_at(transaction, prefix + hash); contains(needed, seq)) {
        hold(transaction, to, hash, seq);
      }
    }
  }
  for (const auto& [fork, ancestry] : plan.links) {
    set_ancestry(transaction, fork, ancestry);
  }
}

// A damaged record moves as it is, and stays damaged.
void copy_up_to(Transaction& transaction, const std::string& from, const std::string& to,
                std::uint64_t last) {
  for (const std::string& name : names_under(transaction, from)) {
    if (number_after("", name) > last) {
      return;
    }
    const std::string key = from + name;
    const Row row{key, transaction.get(key).value()};
    transaction.put(
        to + name, is_sound(row) ? with_checksum(to + name, checked(row)) : std::string(row.value));
  }
}

void transfer_history_to_fork(Transaction& transaction, const std::string& session,
                              const std::optional<Ancestry>& own) {
  std::map<std::string, Ancestry> forks;
  for (const std::string& fork : names_under(transaction, key_of(session, "f/"))) {
    if (const std::optional<Ancestry> ancestry = sound_ancestry(transaction, fork)) {
      forks[fork] = *ancestry;
    }
  }
  const Inheritance plan = plan_inheritance(session, own, forks);
  if (plan.heir.empty()) {
    return;
  }
  copy_up_to(transaction, key_of(session, "e/"), key_of(plan.heir, "e/"), plan.shared);
  copy_up_to(transaction, key_of(session, "p/"), key_of(plan.heir, "p/"), plan.shared_turn);
  share(transaction, plan.sharing);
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

AncestryOf ancestries_in(const Transaction& transaction) {
  return [&transaction](const std::string& session) {
    return ancestry_in(get_checked(transaction, key_of(session, "a")));
  };
}

void add_fork(Transaction& transaction, const std::string& session, const Ancestry& ancestry) {
  share(transaction, plan_fork(ancestries_in(transaction), session, ancestry,
                               transaction.get(head_key(ancestry.parent)).has_value()));
}

void remove_session(Transaction& transaction, const std::string& session) {
  const std::optional<Ancestry> own = sound_ancestry(transaction, session);
  transfer_history_to_fork(transaction, session, own);
  if (own) {
    transaction.erase(key_of(own->parent, "f/") + session);
  }
  for (const std::string& hash : names_under(transaction, key_of(session, "b/"))) {
    transaction.erase("r/" + hash + session);
    if (!any_in(transaction, under("r/" + hash))) {
      transaction.erase("b/" + hash);
    }
  }
  transaction.erase_range(under(key_of(session, "")));
  transaction.erase(head_key(session));
}

void mend_sharing(Transaction& transaction, const std::set<std::string>& sessions) {
  for (const std::string& holding : names_under(transaction, "r/")) {
    const std::string held = key_of(holding.substr(hash_size), "b/") + holding.substr(0, hash_size);
    if (!transaction.get(held)) {
      put_checked(transaction, held, number_bytes(0));
    }
  }
  for (const std::string& session : sessions) {
    for (const std::string& hash : names_under(transaction, key_of(session, "b/"))) {
      transaction.put("r/" + hash + session, "");
    }
    if (const std::optional<Ancestry> ancestry = sound_ancestry(transaction, session)) {
      set_ancestry(transaction, session, *ancestry);
    }
  }
}

}  // namespace perdure
