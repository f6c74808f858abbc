// Those who wait for a Fleet's session to settle, or to come to rest.

#include <algorithm>
#include <utility>

#include "runtime/host/fleet.hpp"
#include "runtime/host/served_agents.hpp"

namespace perdure {

struct Fleet::Settling {
  std::size_t sessions = 0;  // That it still waits for.
  std::function<void()> done;
  Handle soon;
};

// A claim that is under way may have taken a session that is not held yet.
bool Fleet::is_settled(const std::string& id) const {
  const auto found = held_.find(id);
  if (found == held_.end()) {
    return !claim_;
  }
  return found->second.phase == Phase::running && !found->second.run->is_stopping();
}

Handle Fleet::when_settled(const std::string& id, std::function<void()> done) {
  const auto waiter = std::make_shared<Settling>(Settling{.done = std::move(done)});
  const auto wait_for = [&](const std::string& session) {
    settling_.emplace(session, waiter);
    ++waiter->sessions;
  };
  if (id.empty()) {
    for (const auto& [other, held] : held_) {
      if (held.phase == Phase::leaving || (held.run && held.run->is_stopping())) {
        wait_for(other);
      }
    }
  } else if (!is_settled(id)) {
    wait_for(id);
  }
  return waiter->sessions > 0 ? waiter : host_->loop.after(0, std::move(waiter->done));
}

void Fleet::tell_settled(const std::string& id) {
  const auto [first, end] = settling_.equal_range(id);
  if (first == end || !is_settled(id)) {
    return;
  }
  for (auto at = first; at != end; ++at) {
    if (const auto waiter = at->second.lock(); waiter && --waiter->sessions == 0) {
      waiter->soon = host_->loop.after(0, std::move(waiter->done));
    }
  }
  settling_.erase(first, end);
}

void Fleet::tell_all_settled() {
  for (auto at = settling_.begin(); at != settling_.end();) {
    const std::string id = at->first;
    at = settling_.upper_bound(id);
    tell_settled(id);
  }
}

// It hears of the end of a run here. Of any other, only the store can tell.
class Fleet::Resting {
 public:
  Resting(Fleet& fleet, std::string id, std::function<void(const std::string&)> done)
      : fleet_(&fleet),
        id_(std::move(id)),
        done_(std::move(done)),
        watching_(
            fleet.watch(id_, {.on_stop = [this](const std::string& failure) { look(failure); }})) {
    look({});
  }

 private:
  static constexpr Milliseconds interval = 100;
  static constexpr Milliseconds interval_asleep = 1000;  // Another process may cancel it.

  void look(const std::string& failure) {
    const Fleet& fleet = *fleet_;
    pending_.reset();
    if (failure.empty() && fleet.held_.contains(id_)) {
      return;
    }
    if (!failure.empty() || fleet.winding_down_ || fleet.aside_.contains(id_)) {
      finish(failure);
      return;
    }
    pending_ = fleet.host_->store_pool.run(
        [store = fleet.host_->storage->store.get(),
         agents = fleet.claiming_ ? fleet.agents_ : nullptr,
         id = id_] { return next_activity(*store, agents.get(), id); },
        [this](std::future<std::optional<Milliseconds>> next) { weigh(next); });
  }

  void weigh(std::future<std::optional<Milliseconds>>& found) {
    try {
      if (const std::optional<Milliseconds> next = found.get();
          next || fleet_->held_.contains(id_)) {
        const Milliseconds delay =
            std::clamp(next.value_or(0) - wall_clock(), interval, interval_asleep);
        pending_ = fleet_->host_->loop.after(delay, [this] { look({}); });
      } else {
        finish({});
      }
    } catch (const std::exception& error) {
      finish(error.what());
    }
  }

  void finish(const std::string& failure) {
    pending_ = fleet_->host_->loop.after(0, [done = done_, failure] { done(failure); });
    watching_.reset();
  }

  Fleet* fleet_;
  std::string id_;
  std::function<void(const std::string&)> done_;
  Handle watching_;
  Handle pending_;
};

Handle Fleet::await_rest(const std::string& id, std::function<void(const std::string&)> done) {
  return std::make_shared<Resting>(*this, id, std::move(done));
}

}  // namespace perdure
