#include "checkpoints/keyed/lists.hpp"

#include <algorithm>

namespace perdure {
namespace {

std::string wake_key(Milliseconds time, const std::string& session) {
  return "z/" + number_bytes(std::max<Milliseconds>(time, 0)) + session;
}

// `list` is "z" for the sessions that sleep, or "u" for the queue. The session's row of that name
// holds its key there, which ends in its id at `id_at`. A damaged session can be deleted too, so
// this searches if it cannot read that row.
void leave_list(Transaction& transaction, const std::string& session, const std::string& list,
                std::size_t id_at) {
  const std::string key = key_of(session, list);
  if (!transaction.get(key)) {
    return;
  }
  if (const std::optional<std::string_view> place = get_if_sound(transaction, key)) {
    transaction.erase(std::string(*place));
  } else {
    const std::string prefix = list + '/';
    for (const std::string& listed : names_under(transaction, prefix)) {
      if (listed.substr(id_at) == session) {
        transaction.erase(prefix + listed);
      }
    }
  }
  transaction.erase(key);
}

void cancel_waking(Transaction& transaction, const std::string& session) {
  leave_list(transaction, session, "z", sizeof(Milliseconds));
}

void dequeue(Transaction& transaction, const std::string& session) {
  leave_list(transaction, session, "u", (2 * lane_without_user.size()) + sizeof(Milliseconds));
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

// Format 1 lists the sessions that have work to do under this prefix, by their ids.
constexpr const char* unsorted = "w/";
constexpr std::size_t arrivals_a_step = 1000;

std::string stored_lane(const Transaction& transaction, const std::string& session) {
  return std::string(get_if_sound(transaction, key_of(session, "v")).value_or(lane_without_user));
}

// A session that is in its lane already keeps its turn.
void enqueue(Transaction& transaction, const std::string& session, const std::string& agent,
             Milliseconds since) {
  const std::string lane = queue_prefix(agent) + stored_lane(transaction, session);
  if (!get_if_sound(transaction, key_of(session, "u")).value_or("").starts_with(lane)) {
    dequeue(transaction, session);
    const std::string place = lane + number_bytes(std::max<Milliseconds>(since, 0)) + session;
    transaction.put(place, {});
    put_checked(transaction, key_of(session, "u"), place);
  }
}

KeyRange ended_sleeps() { return {wake_key(0, {}), wake_key(wall_clock() + 1, {})}; }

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
  if (const std::string lane = lane_of(commit.user); lane != stored_lane(transaction, session)) {
    put_checked(transaction, key_of(session, "v"), lane);
  }
  if (!commit.agent.empty() && (commit.runnable || state.wake_count > owner.wake_count)) {
    enqueue(transaction, session, commit.agent, wall_clock());
  } else {
    dequeue(transaction, session);
    transaction.erase(unsorted + session);
  }
}

void remove_from_lists(Transaction& transaction, const std::string& session) {
  cancel_waking(transaction, session);
  for (const std::string& name : names_under(transaction, key_of(session, "c/"))) {
    unlist(transaction, key_of(session, "c/") + name);
  }
  dequeue(transaction, session);
  transaction.erase(unsorted + session);
}

void wake(Transaction& transaction, const std::string& session) {
  if (const QueueState state = queue_state_of(transaction, session); !state.agent.empty()) {
    put_queue_state(transaction, session, {state.wake_count + 1, state.agent});
    enqueue(transaction, session, state.agent, wall_clock());
  }
}

std::uint64_t wake_count_of(const Transaction& transaction, const std::string& session) {
  return queue_state_of(transaction, session).wake_count;
}

std::string queue_prefix(const std::string& agent) { return "u/" + lane_of(agent); }

bool has_arrivals(const Transaction& transaction) {
  return any_in(transaction, ended_sleeps()) || any_in(transaction, under(unsorted));
}

void enqueue_arrivals(Transaction& transaction) {
  for (const KeyRange& range : {ended_sleeps(), under(unsorted)}) {
    std::vector<std::string> keys;
    for (const Row& row : transaction.rows(range, arrivals_a_step)) {
      keys.emplace_back(row.key);
    }
    for (const std::string& key : keys) {
      std::string_view rest = std::string_view(key).substr(2);
      const auto since =
          static_cast<Milliseconds>(key.starts_with(unsorted) ? 0 : take_number(rest));
      const std::string session(rest);
      transaction.erase(key);
      if (!key.starts_with(unsorted)) {
        cancel_waking(transaction, session);
      }
      if (const std::string agent = queue_state_of(transaction, session).agent; !agent.empty()) {
        enqueue(transaction, session, agent, since);
      }
    }
  }
}

}  // namespace perdure
