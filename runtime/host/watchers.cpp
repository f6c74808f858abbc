#include "runtime/host/watchers.hpp"

#include <vector>

namespace perdure {

Handle Watchers::add(const std::string& id, Watcher watcher) {
  const auto place = all_->emplace(id, std::weak_ptr<Watcher>());
  const std::shared_ptr<Watcher> kept(new Watcher(std::move(watcher)),
                                      [all = all_, place](Watcher* gone) {
                                        all->erase(place);
                                        delete gone;
                                      });
  place->second = kept;
  return kept;
}

void Watchers::tell(const std::string& id, const std::function<void(const Watcher&)>& news) const {
  std::vector<std::weak_ptr<Watcher>> watchers;
  for (auto [at, end] = all_->equal_range(id); at != end; ++at) {
    watchers.push_back(at->second);
  }
  for (const auto& watcher : watchers) {
    if (const auto live = watcher.lock()) {
      news(*live);
    }
  }
}

}  // namespace perdure
