#include "runtime/sessions/session_state.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "checkpoints/family.hpp"

namespace perdure {

Session state_after_turn(const Log& log, int turn) {
  const std::optional<Entry> end =
      turn == 0 ? find_in_turn(log, 1, ModelAsked::type) : find_in_turn(log, turn, TurnEnded::type);
  if (!end && turn == 0) {
    throw bad_input(fmt::format("session {} has no turn 0, as it has never asked a model", log.id));
  }
  if (!end) {
    throw bad_input(fmt::format("session {} has no finished turn {}; it is at turn {}", log.id,
                                turn, log.summary.turn));
  }
  return load_state(log, turn == 0 ? end->seq - 1 : end->seq, turn);
}

Session current_state(const Log& log) {
  Session session = load_state(log);
  const auto note_if_abandoned = [&] {
    if (status_of(session) == Status::running && is_abandoned(log)) {
      advance(session, Stopped{Status::interrupted}, session.updated);
    }
  };
  note_if_abandoned();
  for (Event& decision : inbox_events(log)) {
    if (!validate_event(session, decision)) {
      advance(session, std::move(decision), session.updated);
    }
  }
  note_if_abandoned();  // A message takes a session up again.
  return session;
}

std::vector<Member> open_descendants(const Log& log, const Session& session) {
  std::vector<Member> found;
  for (const Call& call : session.calls) {
    if (const auto child =
            call.started_at == 0 ? std::nullopt : open_log(*log.store, child_id(log.id, call.id))) {
      found.push_back({child->id, current_state(*child)});
      std::ranges::move(open_descendants(*child, found.back().session), std::back_inserter(found));
    }
  }
  return found;
}

}  // namespace perdure
