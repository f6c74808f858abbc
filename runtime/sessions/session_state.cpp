#include "runtime/sessions/session_state.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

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
         [&](const Entry& entry, std::size_t) { return first = entry, false; },
         {StepCalled::type, StepBegan::type, ItemSkipped::type, ItemFailed::type,
          ProgramCalled::type});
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

void for_each_success(const Log& log, const std::function<void(const Call&)>& visit) {
  Session past;
  const auto take = [&](const Event& event) {
    if (const auto* finished = std::get_if<CallFinished>(&event)) {
      const Call* call = find_call(past, finished->call);
      if (call != nullptr && finished->outcome == Outcome::succeeded) {
        visit(*call);
      }
    } else if (const auto* settled = std::get_if<Settled>(&event)) {
      if (const Call* call = find_in_doubt(past, settled->call);
          call != nullptr && settled->happened) {
        Call made = *call;
        made.effect = Effect::once;
        visit(made);
      }
    }
  };
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    take(entry.event);
    apply_without_messages(past, entry);
    return true;
  });
  std::ranges::for_each(inbox_events(log), take);
}

Log stored_past(const Journal& journal) {
  const std::optional<Ancestry>& fork = journal.ancestry();
  return fork ? Log{&journal.store(), fork->parent, {.seq = fork->forked_at}}
              : open_log(journal.store(), journal.id()).value();
}

}  // namespace perdure
