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
  fold(s.context.window, e, s.seq);
  if (e.stand_in && e.stand_in->at == s.conversation.first_user_message) {
    s.context.window.broke = std::max(s.context.window.broke, Break::knowledge);
  }
  s.work.prunable = e.prunes ? std::nullopt : s.work.prunable;
  s.context.retrieved = s.context.retrieved && !e.gathered;
  s.context.accounting.notes.current = false;
}

void on(Session& s, const Unfolded&) { unfold(s.context.window); }

void on(Session& s, const Excluded& e) {
  s.context.window.excluded.push_back(e.ref);
  for (Message& message : s.context.window.messages) {
    if (message.seq == e.ref) {
      Event body = std::visit([](const auto& shown) { return Event(shown); }, message.body);
      message = message_of(s.context.window, {e.ref, message.turn, message.time, std::move(body)})
                    .value();
    }
  }
  s.context.window.unfold_due = Refresh::item_excluded;
  std::erase_if(s.calls.recent_effects, [&](const CompletedEffect& made) {
    return made.ref == e.ref || made.reply == e.ref;
  });
  std::erase_if(s.conversation.announcements,
                [&](const Announcement& told) { return told.ref == e.ref; });
  if (e.ref <= s.context.synopsis.covers || s.context.summarizing) {
    s.context.synopsis = {};  // It may tell of the item.
    s.context.summarizing = false;
    std::erase_if(s.work.variables, [](const Variable& variable) { return variable.lifted; });
  }
}

void on(Session& s, const Withheld& e) {
  withhold(s.context.window, e);
  s.conversation.phase =
      s.conversation.phase == Phase::asking ? Phase::unanswered : s.conversation.phase;
  s.context.accounting.fresh.current = false;
}

void on(Session& s, const Retrieved& e) {
  s.context.retrieved = true;
  if (e.excerpts) {
    insert(s.context.window,
           {.at = e.excerpts->at, .source = s.seq, .text = e.excerpts->text, .retrieved = true});
    s.context.accounting.notes.current = false;
  }
}

void on(Session& s, const SummaryBegan&) { s.context.summarizing = true; }

void on(Session& s, const Summarized& e) {
  Synopsis& synopsis = s.context.synopsis;
  s.context.summarizing = false;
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
  const std::array parts = {&s.context.accounting.role, &s.context.accounting.notes,
                            &s.context.accounting.fresh};
  *parts.at(static_cast<std::size_t>(e.part)) = {std::max<Weight>(e.weight, 1), true};
}

void on(Session& s, const WindowLearned& e) {
  s.context.accounting.probed = true;
  if (std::exchange(s.context.accounting.server_window, e.tokens) != e.tokens) {
    s.context.accounting.stated_window = s.context.accounting.ceiling = 0;
  }
}

void on(Session& s, const Overflowed& e) {
  s.conversation.phase = Phase::unanswered;
  ++s.context.accounting.overflows;
  s.context.accounting.stated_window = e.window > 0 ? e.window : s.context.accounting.stated_window;
  s.context.accounting.ceiling = e.ceiling;
}

}  // namespace perdure
