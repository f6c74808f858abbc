#include "checkpoints/keyed/lists.hpp"

#include <algorithm>

#include "checkpoints/family.hpp"
#include "checkpoints/keyed/log.hpp"

namespace perdure {
namespace {

std::string list_key(const Listed& place) {
  return "t/" + number_bytes(INT64_MAX - static_cast<std::uint64_t>(place.time)) + place.session;
}

// A list by time has the rows LIST/TIME ID, and each session's row LIST holds its key there.
constexpr const char* by_activity = "t";
constexpr const char* by_wake_time = "z";

std::string wake_key(Milliseconds time, const std::string& session) {
  return "z/" + number_bytes(std::max<Milliseconds>(time, 0)) + session;
}

// A damaged session can be deleted too, so this searches if it cannot read where it is listed.
void unlist(Transaction& transaction, const std::string& list, const std::string& session) {
  const std::string key = key_of(session, list);
  const std::string prefix = list + '/';
  if (const std::optional<std::string_view> place = get_if_sound(transaction, key)) {
    transaction.erase(*place);
  } else if (transaction.get(key)) {
    for (const std::string& listed : names_under(transaction, prefix)) {
      if (listed.substr(sizeof(Milliseconds)) == session) {
        transaction.erase(prefix + listed);
      }
    }
  }
}

void put_in_list(Transaction& transaction, const std::string& list, const std::string& session,
                 const std::string& place) {
  unlist(transaction, list, session);
  transaction.put(place, {});
  put_checked(transaction, key_of(session, list), place);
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

void update_lists(Transaction& transaction, const Ownership& owner, const Commit& commit) {
  const std::string& session = owner.session;
  if (commit.listed_at) {
    put_in_list(transaction, by_activity, session,
                list_key({std::max<Milliseconds>(*commit.listed_at, 0), session}));
  }
  if (commit.wake_at && !commit.agent.empty()) {
    put_in_list(transaction, by_wake_time, session, wake_key(*commit.wake_at, session));
  } else if (transaction.get(key_of(session, by_wake_time))) {
    unlist(transaction, by_wake_time, session);
    transaction.erase(key_of(session, by_wake_time));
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
  unlist(transaction, by_activity, session);
  unlist(transaction, by_wake_time, session);
  transaction.erase(queue_key(session));
}

void mend_list(Transaction& transaction, const std::set<std::string>& sessions) {
  for (const Listed& listed : list_recent(transaction, {}, SIZE_MAX)) {
    put_checked(transaction, key_of(listed.session, by_activity), list_key(listed));
  }
  for (const std::string& session : sessions) {
    if (transaction.get(head_key(session)) && !is_child(session)) {
      const std::string key = key_of(session, by_activity);
      const std::string place(get_checked(transaction, key).value_or(list_key({0, session})));
      transaction.put(place, {});
      put_checked(transaction, key, place);
    }
  }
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

std::vector<Listed> list_recent(const Transaction& transaction, const Listed& after,
                                std::size_t count) {
  std::vector<Listed> found;
  for (const Row& row : transaction.rows({list_key(after) + '\0', under("t/").end}, count)) {
    std::string_view rest = row.key.substr(2);
    const auto time = static_cast<Milliseconds>(INT64_MAX - take_number(rest));
    found.push_back({time, std::string(rest)});
  }
  return found;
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
