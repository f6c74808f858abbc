#include "checkpoints/lmdb/lists.hpp"

#include <algorithm>

#include "checkpoints/family.hpp"
#include "checkpoints/lmdb/records.hpp"

namespace perdure {
namespace {

std::string list_key(const Listed& place) {
  return "t/" + number_bytes(INT64_MAX - static_cast<std::uint64_t>(place.time)) + place.session;
}

// A damaged session can be deleted too, so this searches if it cannot read where it is listed.
void unlist(Transaction& transaction, const std::string& session) {
  const std::string key = key_of(session, "t");
  const std::optional<std::string_view> place = transaction.get(key);
  if (place && is_sound({key, *place})) {
    transaction.erase(checked({key, *place}));
  } else if (place) {
    for_each_key(transaction, "t/", [&](const std::string& listed) {
      if (listed == listed.substr(0, list_key({}).size()) + session) {
        transaction.erase(listed);
      }
    });
  }
}

struct Standing {
  std::uint64_t wake_count = 0;
  std::string agent;
};

// The next commit mends a damaged one, as the log is what counts.
Standing standing_of(const Transaction& transaction, const std::string& session) {
  const std::string key = key_of(session, "w");
  const std::optional<std::string_view> value = transaction.get(key);
  if (!value || !is_sound({key, *value})) {
    return {};
  }
  std::string_view bytes = checked({key, *value});
  return {.wake_count = take_number(bytes), .agent = std::string(bytes)};
}

void put_standing(Transaction& transaction, const std::string& session, const Standing& standing) {
  put_checked(transaction, key_of(session, "w"),
              number_bytes(standing.wake_count) + standing.agent);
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
  const Standing standing = standing_of(transaction, session);
  if (standing.agent != commit.agent) {
    put_standing(transaction, session, {standing.wake_count, commit.agent});
  }
  const bool queued =
      !commit.agent.empty() && (commit.runnable || standing.wake_count > owner.wake_count);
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

void poke(Transaction& transaction, const std::string& session) {
  if (const Standing standing = standing_of(transaction, session); !standing.agent.empty()) {
    put_standing(transaction, session, {standing.wake_count + 1, standing.agent});
    transaction.put(queue_key(session), {});
  }
}

std::uint64_t pokes_of(const Transaction& transaction, const std::string& session) {
  return standing_of(transaction, session).wake_count;
}

std::vector<Listed> list_recent(const Transaction& transaction, const Listed& after,
                                std::size_t count) {
  std::vector<Listed> found;
  while (found.size() < count) {
    const auto row = transaction.seek(list_key(found.empty() ? after : found.back()) + '\0', "t/");
    if (!row) {
      break;
    }
    std::string_view rest = row->key.substr(2);
    const auto time = static_cast<Milliseconds>(INT64_MAX - take_number(rest));
    found.push_back({time, std::string(rest)});
  }
  return found;
}

std::vector<std::string> list_claimable(const Transaction& transaction,
                                        const std::vector<std::string>& agents) {
  std::vector<std::string> ids;
  for_each_key(transaction, queue_key(""), [&](const std::string& key) {
    std::string id = key.substr(queue_key("").size());
    if (std::ranges::count(agents, standing_of(transaction, id).agent) > 0) {
      ids.push_back(std::move(id));
    }
  });
  return ids;
}

}  // namespace perdure
