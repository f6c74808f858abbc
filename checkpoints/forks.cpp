#include "checkpoints/forks.hpp"

#include <algorithm>
#include <utility>

#include "support/error.hpp"

namespace perdure {
namespace {

std::string keeper_of(const AncestryOf& ancestry_of, std::string session,
                      const std::function<bool(const Ancestry&)>& is_shared) {
  for (auto link = ancestry_of(session); link && is_shared(*link); link = ancestry_of(session)) {
    session = link->parent;
  }
  return session;
}

// A fork that shares nothing reads from nobody.
Ancestry if_shared(const Ancestry& ancestry) { return ancestry.shared > 0 ? ancestry : Ancestry(); }

}  // namespace

std::string keeper_of_event(const AncestryOf& ancestry_of, std::string session, Seq seq) {
  return keeper_of(ancestry_of, std::move(session),
                   [&](const Ancestry& link) { return seq <= link.shared; });
}

std::string keeper_of_snapshot(const AncestryOf& ancestry_of, std::string session, int turn) {
  return keeper_of(ancestry_of, std::move(session),
                   [&](const Ancestry& link) { return turn <= link.shared_turn; });
}

// The events that it has copied may be any ancestor's. A hold for event 0 may be for any event.
Sharing plan_fork(const AncestryOf& ancestry_of, const std::string& fork, const Ancestry& ancestry,
                  bool parent_exists) {
  if (!parent_exists) {
    throw bad_input("session " + ancestry.parent + " was deleted before it could be forked");
  }
  Sharing plan;
  plan.links[fork] = if_shared(ancestry);
  for (std::optional<Ancestry> link = ancestry; link; link = ancestry_of(link->parent)) {
    plan.holds.push_back({fork, link->parent, {0, 0}});
    plan.holds.push_back({fork, link->parent, {ancestry.shared + 1, ancestry.forked_at}});
  }
  return plan;
}

Inheritance plan_inheritance(const std::string& session, const std::optional<Ancestry>& own,
                             const std::map<std::string, Ancestry>& forks) {
  if (forks.empty()) {
    return {};
  }
  const auto& [heir, share] =
      *std::ranges::max_element(forks, {}, [](const auto& fork) { return fork.second.shared; });
  Inheritance plan{heir, share.shared, share.shared_turn};
  plan.sharing.holds.push_back({heir, session, {0, share.shared}});
  for (const auto& [fork, ancestry] : forks) {
    plan.sharing.links[fork] = {heir, ancestry.shared, ancestry.shared_turn};
  }
  const Ancestry above = own.value_or(Ancestry());
  plan.sharing.links[heir] = if_shared({above.parent, std::min(above.shared, share.shared),
                                        std::min(above.shared_turn, share.shared_turn)});
  return plan;
}

}  // namespace perdure
