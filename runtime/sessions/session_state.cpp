#include "runtime/sessions/session_state.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "checkpoints/family.hpp"

namespace perdure {

Session state_after_turn(const Log& log, int turn) {
  if (const std::optional<Entry> end = find_in_turn(log, turn, TurnEnded::type)) {
    return load_state(log, end->seq, turn);
  }
  if (turn > 0) {
    throw bad_input(fmt::format("session {} has no finished turn {}; it is at turn {}", log.id,
                                turn, log.summary.turn));
  }
  std::optional<Entry> first = find_in_turn(log, 1, ModelAsked::type);
  if (!first && !load_state(log).config.agent.model) {
    scan(log, {1, log.head.seq},
         [&](const Entry& entry, std::size_t) { return first = entry, false; }, {StepCalled::type});
  }
  if (!first) {
    throw bad_input(fmt::format("session {} has no turn 0, as it has never asked a model", log.id));
  }
  return load_state(log, first->seq - 1, 0);
}

std::vector<Member> open_descendants(const Log& log, const Session& session) {
  std::vector<Member> found;
  for (const Call& call : session.calls.open) {
    if (const auto child =
            call.started_at == 0 ? std::nullopt : open_log(*log.store, child_id(log.id, call.id))) {
      found.push_back({child->id, current_state(*child)});
      std::ranges::move(open_descendants(*child, found.back().session), std::back_inserter(found));
    }
  }
  return found;
}

}  // namespace perdure
