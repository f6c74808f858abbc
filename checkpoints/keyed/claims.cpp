// How a KeyedStore hands out the sessions in its queue, and the places of quotas.

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/keyed/lists.hpp"
#include "checkpoints/keyed/store.hpp"

namespace perdure {
namespace {

std::size_t places_in_lane(const Quota& quota, std::string_view lane) {
  return lane.ends_with(lane_without_user) ? 0 : quota.sessions_per_user;
}

// The lock of one of the sessions that wait in take_place() for a place of that kind.
std::string wish_for(const std::string& kind) { return "wish " + kind; }

}  // namespace

// One agent's part of a claim. It goes once round the lanes, and then round those that had a
// session. So apart from what it takes, it reads only about as many rows as there are sessions that
// run.
class KeyedStore::Claim {
 public:
  Claim(KeyedStore& store, const std::string& agent, Quota quota,
        const std::set<std::string>& except)
      : store_(&store), prefix_(queue_prefix(agent)), quota_(std::move(quota)), except_(&except) {}

  void add_to(std::vector<Ownership>& owners, std::size_t count) {
    const auto wants_more = [&] { return owners.size() < count && !is_full_; };
    const KeyRange all = under(prefix_);
    const std::string& last = store_->last_lanes_[prefix_];
    const std::string middle = last.empty() ? all.first : under(last).end;
    std::vector<Lane> open;
    for (KeyRange rest : {KeyRange{middle, all.end}, KeyRange{all.first, middle}}) {
      for (std::string key; wants_more() && !(key = first_key(rest)).empty();) {
        Lane lane{key.substr(0, prefix_.size() + lane_without_user.size())};
        rest.first = under(lane.prefix).end;
        if (take_from(lane, owners)) {
          open.push_back(std::move(lane));
        }
      }
    }
    while (!open.empty()) {
      std::vector<Lane> still_open;
      for (Lane& lane : open) {
        if (wants_more() && take_from(lane, owners)) {
          still_open.push_back(std::move(lane));
        }
      }
      open = std::move(still_open);
    }
  }

 private:
  struct Lane {
    std::string prefix;
    std::string passed;  // The rest of the last key that was looked at.
  };

  [[nodiscard]] std::string session_in(std::string_view key) const {
    return std::string(
        key.substr(prefix_.size() + lane_without_user.size() + sizeof(Milliseconds)));
  }

  // Of a session that is not left out. Empty if there is none. All that run here are in the queue
  // too, so it passes over those in ever longer strides.
  [[nodiscard]] std::string first_key(const KeyRange& range) const {
    constexpr std::size_t longest_stride = 1024;
    return store_->keys_->query([&](const Transaction& transaction) {
      KeyRange rest = range;
      for (std::size_t stride = 1;; stride = std::min(2 * stride, longest_stride)) {
        const std::vector<Row> rows = transaction.rows(rest, stride);
        const auto found = std::ranges::find_if(
            rows, [&](const Row& row) { return !except_->contains(session_in(row.key)); });
        if (found != rows.end()) {
          return std::string(found->key);
        }
        if (rows.size() < stride) {
          return std::string();
        }
        rest.first = only(rows.back().key).end;
      }
    });
  }

  // It leaves one free for those who wait outside the queue.
  [[nodiscard]] std::shared_ptr<void> lock_place(const std::string& kind, std::size_t count) const {
    const bool is_wished = count > 0 && store_->is_owned(wish_for(kind));
    const std::shared_ptr<void> spare = store_->lock_place(kind, is_wished ? count : 0);
    return spare ? store_->lock_place(kind, count) : nullptr;
  }

  // The place comes before the ownership, so that a session which cannot run never looks busy.
  bool take_from(Lane& lane, std::vector<Ownership>& owners) {
    for (std::string key; !(key = first_key(following(lane.prefix, lane.passed))).empty();) {
      lane.passed = key.substr(lane.prefix.size());
      const std::string id = session_in(key);
      if (store_->is_owned(id)) {
        continue;
      }
      if (!agent_place_) {
        agent_place_ = lock_place(queue_prefix(quota_.agent), quota_.sessions);
        is_full_ = !agent_place_;
      }
      const std::string name = queue_prefix(quota_.agent) + lane.prefix.substr(prefix_.size());
      std::shared_ptr<void> user_place =
          is_full_ ? nullptr : lock_place(name, places_in_lane(quota_, name));
      if (!user_place) {
        return false;
      }
      if (std::optional<Ownership> owner = store_->try_to_own(id)) {
        if (quota_.sessions + quota_.sessions_per_user > 0) {
          *owner->place = {name, std::exchange(agent_place_, {}), std::move(user_place)};
        }
        owners.push_back(std::move(*owner));
        store_->last_lanes_[prefix_] = lane.prefix;
        return true;
      }
    }
    return false;
  }

  KeyedStore* store_;
  std::string prefix_;
  Quota quota_;
  const std::set<std::string>* except_;
  std::shared_ptr<void> agent_place_;  // For the next session that is taken.
  bool is_full_ = false;
};

std::vector<Ownership> KeyedStore::claim(const std::vector<std::string>& agents,
                                         const std::set<std::string>& except, std::size_t count,
                                         const Quotas& quotas) {
  const std::scoped_lock lock(claiming_);
  while (keys_->query(&has_arrivals)) {
    keys_->write(enqueue_arrivals);
  }
  std::vector<Ownership> owners;
  ++claims_;
  for (std::size_t at = 0; at < agents.size(); ++at) {
    const std::string& agent = agents[(claims_ + at) % agents.size()];
    const auto quota = quotas.find(agent);
    Claim(*this, agent, quota == quotas.end() ? Quota() : quota->second, except)
        .add_to(owners, count);
  }
  return owners;
}

// No session's id has a space. Where there is no limit, there is nothing to lock.
std::shared_ptr<void> KeyedStore::lock_place(const std::string& kind, std::size_t count) {
  std::shared_ptr<void> lock = count == 0 ? std::make_shared<bool>() : nullptr;
  for (std::size_t number = 0; number < count && !lock; ++number) {
    lock = try_lock(fmt::format("place {} {}", kind, number));
  }
  return lock;
}

bool KeyedStore::take_place(const Ownership& owner, const Quota& quota, const std::string& user) {
  HeldPlace wanted{queue_prefix(quota.agent) + lane_of(user)};
  if (owner.place->lane == wanted.lane) {
    return true;
  }
  if (!owner.place->lane.empty()) {
    leave_place(owner);
  }
  wanted.of_user = lock_place(wanted.lane, places_in_lane(quota, wanted.lane));
  wanted.of_agent =
      wanted.of_user ? lock_place(queue_prefix(quota.agent), quota.sessions) : nullptr;
  if (!wanted.of_agent) {
    leave_place(owner);
    owner.place->of_agent =
        try_lock(wish_for(wanted.of_user ? queue_prefix(quota.agent) : wanted.lane));
    return false;
  }
  *owner.place = std::move(wanted);
  return true;
}

void KeyedStore::leave_place(const Ownership& owner) { *owner.place = {}; }

}  // namespace perdure
