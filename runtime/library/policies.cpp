#include <algorithm>

#include <fmt/format.h>

#include "perdure/error.hpp"
#include "perdure/policy.hpp"
#include "runtime/context/policy.hpp"

namespace perdure {
namespace {

api::Situation public_situation(const Situation& now) {
  const auto open = [](const Step& step) { return is_open(step); };
  api::Situation situation{.turn = now.session.turn,
                           .history_budget = now.history_budget,
                           .open_steps = static_cast<std::size_t>(
                               std::ranges::count_if(now.session.work.plan.steps, open))};
  for (const Turn& turn : now.tally.turns) {
    situation.turn_tokens.push_back(turn.tokens);
  }
  return situation;
}

Remnant remnant_of(api::Remnant chosen) {
  if (chosen == api::Remnant::nothing) {
    return Remnant::nothing;
  }
  return chosen == api::Remnant::ledger ? Remnant::ledger : Remnant::summary;
}

Selection selection_of(const api::Selection& chosen) {
  return {.reason = chosen.reason,
          .verbatim = chosen.verbatim,
          .at_once = chosen.at_once,
          .remnant = remnant_of(chosen.remnant),
          .retrieve = chosen.retrieve};
}

}  // namespace

void api::register_policy(const std::string& name, Policy policy) {
  if (name.empty() || !policy || std::ranges::count(policy_names(), name) > 0) {
    throw Error(Error::Kind::bad_input,
                fmt::format("the policy '{}' needs a function, and a name of its own", name));
  }
  perdure::register_policy(name, [policy = std::move(policy)](const perdure::Situation& now) {
    return selection_of(policy(public_situation(now)));
  });
}

}  // namespace perdure
