// How a Fleet takes sessions from the store's queue, and gives them back when it is short of room.

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <ranges>
#include <set>
#include <span>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <sys/eventfd.h>

#include "runtime/host/fleet.hpp"
#include "runtime/host/served_agents.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

// So that a session wakes within a second of its time.
constexpr Milliseconds poll_interval = 500;
constexpr Milliseconds adjust_interval = 750;
constexpr Milliseconds time_aside = 60'000;
// So that other workers get some.
constexpr std::size_t claims_a_round = 16;
// Calls wait while only one reserve of descriptors is free. Sessions have to give way before that,
// or all could wait just short of it, and a new one must not bring that about at once.
constexpr std::size_t reserves_to_keep = 2;
constexpr std::size_t reserves_to_admit = 3;

enum class Cause {
  shortage,
  ownership,  // Another process has the session, or soon will.
  other,
};

Cause cause_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Shortage&) {
    return Cause::shortage;
  } catch (const std::system_error& error) {
    return is_shortage(error.code().value()) ? Cause::shortage : Cause::other;
  } catch (const Error& error) {
    const bool lost =
        error.kind() == Error::Kind::owned || error.kind() == Error::Kind::unavailable;
    return lost ? Cause::ownership : Cause::other;
  } catch (const std::exception&) {
    return Cause::other;
  }
}

}  // namespace

std::size_t Fleet::room_beside(std::size_t others) const {
  return others < capacity_ && (others == 0 || has_spare_descriptors(reserves_to_admit))
             ? capacity_ - others
             : 0;
}

// Gives what its watchers are to be told. After a shortage it only waits its turn. After most
// failures it would fail here again at once, and another worker may have what it lacks.
std::string Fleet::set_aside(const std::string& id, const std::exception_ptr& failure) {
  const Cause cause = cause_of(failure);
  if (cause == Cause::shortage && claiming_) {
    log_warning(fmt::format("session {} waits its turn: {}", id, message_of(failure)));
    more_to_claim_ = false;  // Until the next poll.
    return {};
  }
  log_warning(fmt::format("session {} cannot go on here: {}", id, message_of(failure)));
  if (cause == Cause::other) {
    aside_[id] = wall_clock() + time_aside;
  }
  return message_of(failure);
}

void Fleet::start_claiming() {
  claiming_ = true;
  if (!winding_down_) {  // A new worker may have brought schedules.
    scheduler_.emplace(*host_, agents_, [this] { claim_after(0); });
  }
  clock_seen_ = INT64_MAX;  // It may have been set back while nobody served these sessions.
  if (const int ready = host_->storage->store->work_ready_fd(); ready >= 0 && !work_ready_) {
    work_ready_ = host_->loop.watch(ready, {.read = true}, [this, ready](EventLoop::Readiness) {
      eventfd_t count = 0;
      eventfd_read(ready, &count);
      claim_after(0);
    });
  }
  claim_after(0);
}

void Fleet::claim_after(Milliseconds delay) {
  if (claiming_ && !winding_down_) {
    timer_ = host_->loop.after(delay, [this] { claim(); });
  }
}

void Fleet::claim() {
  claim_after(poll_interval);
  adjust_capacity();
  watch_clock();
  const std::size_t wanted = std::min(claims_a_round, room_beside(held_.size()));
  more_to_claim_ = claim_ || wanted == 0;
  if (more_to_claim_) {
    notes_.catch_up();
    return;
  }
  std::erase_if(aside_, [](const auto& entry) { return entry.second < wall_clock(); });
  std::set<std::string> except;
  std::ranges::copy(std::views::keys(held_), std::inserter(except, except.end()));
  std::ranges::copy(std::views::keys(aside_), std::inserter(except, except.end()));
  std::vector<std::string> names = agents_->worker_queues();
  names.insert(names.end(), claimed_names_.begin(), claimed_names_.end());
  claim_ = host_->store_pool.run(
      [store = host_->storage->store.get(), names = std::move(names), except = std::move(except),
       wanted, agents = agents_] { return store->claim(names, except, wanted, agents->quotas()); },
      [this, wanted](std::future<std::vector<Ownership>> claimed) {
        take_claimed(std::move(claimed), wanted);
      });
}

void Fleet::take_claimed(std::future<std::vector<Ownership>> claimed, std::size_t wanted) {
  claim_.reset();
  try {
    std::vector<Ownership> owners = claimed.get();
    trouble_.clear();
    if (more_to_claim_ || owners.size() == wanted) {
      claim_after(0);
    } else {
      notes_.catch_up();
    }
    for (Ownership& owner : winding_down_ ? std::span<Ownership>() : std::span(owners)) {
      const std::string id = owner.session;
      load(
          id,
          [storage = host_->storage, agents = agents_, owner = std::move(owner)] {
            return load_claimed(*storage, *agents, owner);
          },
          true);
    }
  } catch (const Error& error) {
    if (std::exchange(trouble_, error.what()) != error.what()) {
      log_warning(trouble_);
    }
  }
  tell_all_settled();
}

void Fleet::watch_clock() {
  const Milliseconds now = wall_clock();
  if (now + clock_slack >= std::exchange(clock_seen_, now)) {
    return;
  }
  setting_back_ = host_->pool.run(
      [store = host_->storage->store.get(), agents = agents_](const std::stop_token& stop) {
        set_timers_back(*store, *agents, stop);
      },
      [this](std::future<void> done) {
        try {
          done.get();
        } catch (const Error& error) {
          log_debug(error.what());
          clock_seen_ = INT64_MAX;  // The next claim tries again, and reports the store's trouble.
        }
      });
}

// Sessions can hold all the descriptors, as with MCP servers, and each wait for one more. So while
// they are scarce, some sessions finish their calls and go back to the queue. The capacity follows,
// and grows back slowly.
void Fleet::adjust_capacity() {
  if (std::abs(wall_clock() - adjusted_at_) < adjust_interval) {
    return;
  }
  adjusted_at_ = wall_clock();
  const bool was_short = is_short_;
  is_short_ = !has_spare_descriptors(reserves_to_keep);
  if (!is_short_) {
    capacity_ = std::min(max_running_, capacity_ + 1 + (capacity_ / 8));
  }
  const std::size_t count = running();
  if (!is_short_ || !was_short || count < 2) {
    return;
  }
  std::size_t leaving = (count + 3) / 4;
  capacity_ = std::min(capacity_, count - leaving);
  for (auto& [id, held] : held_ | std::views::reverse) {
    if (leaving > 0 && held.run && held.unattended) {
      hand_back(id);
      --leaving;
    }
  }
}

}  // namespace perdure
