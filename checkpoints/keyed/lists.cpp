#include "checkpoints/keyed/lists.hpp"

#include <algorithm>

namespace perdure {
namespace {

std::string wake_key(Milliseconds time, const std::string& session) {
  return "z/" + number_bytes(std::max<Milliseconds>(time, 0)) + session;
}

// The session's row "z" holds its key in the list by time to wake. A damaged session can be deleted
// too, so this searches if it cannot read that.
void cancel_waking(Transaction& transaction, const std::string& session) {
  const std::string key = key_of(session, "z");
  if (!transaction.get(key)) {
    return;
  }
  if (const std::optional<std::string_view> place = get_if_sound(transaction, key)) {
    transaction.erase(*place);
  } else {
    for (const std::string& listed : names_under(transaction, "z/")) {
      if (listed.substr(sizeof(Milliseconds)) == session) {
        transaction.erase("z/" + listed);
      }
    }
  }
  transaction.erase(key);
}

// `record` names the rows of one listing. A damaged session can be changed and deleted too.
void unlist(Transaction& transaction, const std::string& record) {
  if (const std::optional<std::string_view> found = get_if_sound(transaction, record)) {
    const std::string copy(*found);
    for (std::string_view keys = copy; !keys.empty();) {
      const std::string_view key = keys.substr(sizeof(std::uint64_t), number_after("", keys));
      transaction.erase(key);
      keys.remove_prefix(sizeof(std::uint64_t) + key.size());
    }
    transaction.erase(record);
  } else if (transaction.get(record)) {
    transaction.erase_range(under(std::string(listings_prefix)));
    transaction.erase(record);
  }
}

struct QueueState {
  std::uint64_t wake_count = 0;
  std::string agent;
};

QueueState queue_state_of(const Transaction& transaction, const std::string& session) {
  std::optional<std::string_view> bytes = get_if_sound(transaction, key_of(session, "w"));
  return bytes ? QueueState{take_number(*bytes), std::string(*bytes)} : QueueState();
}

void put_queue_state(Transaction& transaction, const std::string& session,
                     const QueueState& state) {
  put_checked(transaction, key_of(session, "w"), number_bytes(state.wake_count) + state.agent);
}

std::string queue_key(const std::string& session) { return "w/" + session; }

}  // namespace

void put_listings(Transaction& transaction, const std::vector<SessionListing>& listings) {
  for (const auto& [session, name, rows] : listings) {
    const std::string record = key_of(session, "c/") + name;
    unlist(transaction, record);
    std::string keys;
    for (const auto& [key, value] : rows) {
      put_checked(transaction, key, value);
      keys += number_bytes(key.size()) + key;
    }
    if (!keys.empty()) {
      put_checked(transaction, record, keys);
    }
  }
}

void update_lists(Transaction& transaction, const Ownership& owner, const Commit& commit) {
  const std::string& session = owner.session;
  put_listings(transaction, commit.listings);
  cancel_waking(transaction, session);
  if (commit.wake_at && !commit.agent.empty()) {
    const std::string place = wake_key(*commit.wake_at, session);
    transaction.put(place, {});
    put_checked(transaction, key_of(session, "z"), place);
  }
  const QueueState state = queue_state_of(transaction, session);
  if (state.agent != commit.agent) {
    put_queue_state(transaction, session, {state.wake_count, commit.agent});
  }
  const bool queued =
      !commit.agent.empty() && (commit.runnable || state.wake_count > owner.wake_count);
  if (!queued) {
    transaction.erase(queue_key(session));
  } else if (!transaction.get(queue_key(session))) {
    transaction.put(queue_key(session), {});
  }
}

void remove_from_lists(Transaction& transaction, const std::string& session) {
  cancel_waking(transaction, session);
  for (const std::string& name : names_under(transaction, key_of(session, "c/"))) {
    unlist(transaction, key_of(session, "c/") + name);
  }
  transaction.erase(queue_key(session));
}

void wake(Transaction& transaction, const std::string& session) {
  if (const QueueState state = queue_state_of(transaction, session); !state.agent.empty()) {
    put_queue_state(transaction, session, {state.wake_count + 1, state.agent});
    transaction.put(queue_key(session), {});
  }
}

std::uint64_t wake_count_of(const Transaction& transaction, const std::string& session) {
  return queue_state_of(transaction, session).wake_count;
}

std::vector<std::string> list_claimable(const Transaction& transaction,
                                        const std::vector<std::string>& agents) {
  std::vector<std::string> ids = names_under(transaction, queue_key(""));
  for (const Row& row :
       transaction.rows({wake_key(0, {}), wake_key(wall_clock() + 1, {})}, SIZE_MAX)) {
    ids.emplace_back(row.key.substr(wake_key(0, {}).size()));
  }
  std::erase_if(ids, [&](const std::string& id) {
    return std::ranges::count(agents, queue_state_of(transaction, id).agent) == 0;
  });
  return ids;
}

}  // namespace perdure
