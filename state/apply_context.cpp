// What the events that shape the prompt do.

#include <algorithm>
#include <array>
#include <utility>

#include "state/transitions.hpp"

namespace perdure {
namespace {

constexpr std::size_t remembered_gaps = 16;

}  // namespace

void on(Session& s, const Folded& e) {
  fold(s.window, e, s.seq);
  if (e.stand_in && e.stand_in->at == s.first_user_message) {
    s.window.broke = std::max(s.window.broke, Break::knowledge);
  }
  s.prunable = e.prunes ? std::nullopt : s.prunable;
  s.retrieved = s.retrieved && !e.gathered;
  s.gauge.notes.current = false;
}

void on(Session& s, const Unfolded&) { unfold(s.window); }

void on(Session& s, const Excluded& e) {
  s.window.excluded.push_back(e.ref);
  for (Message& message : s.window.messages) {
    if (message.seq == e.ref) {
      Event body = std::visit([](const auto& shown) { return Event(shown); }, message.body);
      message = message_of(s.window, {e.ref, message.turn, message.time, std::move(body)}).value();
    }
  }
  s.window.unfold_due = "an item was excluded";
  std::erase_if(s.deeds, [&](const CompletedEffect& deed) {
    return deed.ref == e.ref || deed.reply == e.ref;
  });
  // It may be the call or the result from which the model knew of any later effect.
  for (KeyedEffect& made : s.keyed_effects) {
    made.told_at = made.told_at >= e.ref ? 0 : made.told_at;
  }
  if (e.ref <= s.synopsis.covers || s.summarizing) {
    s.synopsis = {};  // It may tell of the item.
    s.summarizing = false;
    std::erase_if(s.variables, [](const Variable& variable) { return variable.lifted; });
  }
}

void on(Session& s, const Withheld& e) {
  withhold(s.window, e);
  s.phase = s.phase == Phase::asking ? Phase::unanswered : s.phase;
  s.gauge.fresh.current = false;
}

void on(Session& s, const Retrieved& e) {
  s.retrieved = true;
  if (e.excerpts) {
    insert(s.window, {e.excerpts->at, s.seq, e.excerpts->text});
    s.gauge.notes.current = false;
  }
}

void on(Session& s, const SummaryBegan&) { s.summarizing = true; }

void on(Session& s, const Summarized& e) {
  Synopsis& synopsis = s.synopsis;
  s.summarizing = false;
  spend(s, e.usage);
  synopsis.covers = e.span.last;
  synopsis.last_turn = e.last_turn;
  synopsis.turn = s.turn;
  if (e.failure.empty()) {
    synopsis.topics = e.topics;
    synopsis.recent = e.recent;
  } else if (add_span(synopsis.gaps, e.span); synopsis.gaps.size() > remembered_gaps) {
    synopsis.gaps.erase(synopsis.gaps.begin());
  }
}

void on(Session& s, const Counted& e) {
  const std::array parts = {&s.gauge.role, &s.gauge.notes, &s.gauge.fresh};
  *parts.at(static_cast<std::size_t>(e.part)) = {std::max<Weight>(e.weight, 1), true};
}

void on(Session& s, const WindowLearned& e) {
  s.gauge.probed = true;
  if (std::exchange(s.gauge.server_window, e.tokens) != e.tokens) {
    s.gauge.stated_window = s.gauge.ceiling = 0;
  }
}

void on(Session& s, const Overflowed& e) {
  s.phase = Phase::unanswered;
  ++s.gauge.overflows;
  s.gauge.stated_window = e.window > 0 ? e.window : s.gauge.stated_window;
  s.gauge.ceiling = e.ceiling;
}

}  // namespace perdure
