#include "checkpoints/keyed/lists.hpp"

#include <algorithm>

#include "checkpoints/family.hpp"
#include "checkpoints/keyed/log.hpp"

namespace perdure {
namespace {

std::string list_key(const Listed& place) {
  return "t/" + number_bytes(INT64_MAX - static_cast<std::uint64_t>(place.time)) + place.session;
}

// A damaged session can be deleted too, so this searches if it cannot read where it is listed.
void unlist(Transaction& transaction, const std::string& session) {
  const std::string key = key_of(session, "t");
  if (const std::optional<std::string_view> place = get_if_sound(transaction, key)) {
    transaction.erase(*place);
  } else if (transaction.get(key)) {
    for (const std::string& listed : names_under(transaction, "t/")) {
      if (listed.substr(sizeof(Milliseconds)) == session) {
        transaction.erase("t/" + listed);
      }
    }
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

void update_lists(Transaction& transaction, const Ownership& owner, const Commit& commit) {
  const std::string& session = owner.session;
  if (commit.listed_at) {
    const std::string place = list_key({std::max<Milliseconds>(*commit.listed_at, 0), session});
    unlist(transaction, session);
    transaction.put(place, {});
    put_checked(transaction, key_of(session, "t"), place);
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
  unlist(transaction, session);
  transaction.erase(queue_key(session));
}

void mend_list(Transaction& transaction, const std::set<std::string>& sessions) {
  for (const Listed& listed : list_recent(transaction, {}, SIZE_MAX)) {
    put_checked(transaction, key_of(listed.session, "t"), list_key(listed));
  }
  for (const std::string& session : sessions) {
    if (transaction.get(head_key(session)) && !is_child(session)) {
      const std::string key = key_of(session, "t");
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
  std::erase_if(ids, [&](const std::string& id) {
    return std::ranges::count(agents, queue_state_of(transaction, id).agent) == 0;
  });
  return ids;
}

}  // namespace perdure
