#include "checkpoints/forks.hpp"

#include <algorithm>

namespace perdure {

Inheritance plan_inheritance(const std::optional<Ancestry>& own,
                             const std::map<std::string, Ancestry>& forks) {
  if (forks.empty()) {
    return {};
  }
  const auto& [heir, share] =
      *std::ranges::max_element(forks, {}, [](const auto& fork) { return fork.second.shared; });
  Inheritance plan{heir, share.shared, share.shared_turn, forks};
  for (auto& [fork, ancestry] : plan.links) {
    ancestry.parent = heir;
  }
  const Ancestry above = own.value_or(Ancestry());
  plan.links[heir] = {above.parent, std::min(above.shared, share.shared),
                      std::min(above.shared_turn, share.shared_turn)};
  return plan;
}

}  // namespace perdure
