// What the events that shape the prompt do, and those of long-term memory.

#include <algorithm>
#include <array>
#include <utility>

#include "state/transitions.hpp"

namespace perdure {
namespace {

constexpr std::size_t remembered_gaps = 16;

constexpr std::size_t most_unnoted = 20;

std::vector<std::string> scopes_of(const MemorySettings& memory, const Variables& values) {
  std::vector<std::string> scopes = memory.knowledge;
  for (const std::string& text : scope_templates(memory)) {
    scopes.push_back(expand_scope(text, values));
  }
  if (memory.writes_per_user) {
    scopes.push_back(scope_to_write(memory, values));
  }
  return scopes;
}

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
  if (e.ref <= std::max(s.context.synopsis.covers, s.context.synopsis.seen) ||
      s.context.summarizing) {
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
    synopsis.rules = e.rules;
    synopsis.seen = std::max(synopsis.seen, e.seen);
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
  // Guesses end when a request no longer shrinks, so they are not counted.
  s.context.accounting.overflows = e.guessed ? 1 : s.context.accounting.overflows + 1;
  s.context.accounting.suspect = e.guessed ? size_of(s.context.account) : 0;
  s.context.accounting.stated_window = e.window > 0 ? e.window : s.context.accounting.stated_window;
  s.context.accounting.ceiling = e.ceiling;
}

void on(Session&, const Remembered&) {}
void on(Session& s, const Concluded&) { s.context.memory.unnoted.clear(); }

void on(Session& s, const Consulted& e) {
  s.context.memory.consulted = true;
  spend(s, e.usage);
  for (Insert& earlier : s.context.window.inserts) {
    const auto is_there = [&](const ShownNote& note) {
      return std::ranges::count(earlier.notes, note.sum) > 0;
    };
    earlier.lasting = earlier.lasting || std::ranges::any_of(e.in_view, is_there);
  }
  if (e.shown) {
    Insert added{.at = e.shown->at, .source = s.seq, .text = e.shown->text, .lasting = true};
    for (const ShownNote& note : e.notes) {
      added.notes.push_back(note.sum);
    }
    insert(s.context.window, std::move(added));
    s.context.accounting.notes.current = false;
  }
}

// The task's notes come before it, where their leaving would break the whole cached prefix.
void note_message(Session& s, const MessageAdded& message) {
  s.context.memory.consulted = false;
  for (Insert& earlier : s.context.window.inserts) {
    earlier.lasting = earlier.lasting && earlier.at == s.conversation.first_user_message;
  }
  if (s.config.agent.memory.turns && message.kind != MessageKind::chatter) {
    s.context.memory.unnoted.push_back(s.seq);
  }
  if (s.context.memory.unnoted.size() > most_unnoted) {
    s.context.memory.unnoted.erase(s.context.memory.unnoted.begin());
  }
}

// What was read from one scope or said under it is not carried into another.
void note_scopes(Session& s, const AgentSet& e) {
  if (scopes_of(s.config.agent.memory, s.config.scope_values) !=
      scopes_of(e.agent.memory, e.scope_values)) {
    std::erase_if(s.context.window.inserts,
                  [](const Insert& shown) { return !shown.notes.empty(); });
    s.context.memory.unnoted.clear();
    s.context.memory.consulted = s.context.accounting.notes.current = false;
  }
  if (!e.agent.memory.turns) {
    s.context.memory.unnoted.clear();
  }
  s.config.scope_values = e.scope_values;
}

}  // namespace perdure
