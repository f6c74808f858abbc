// What the events of long-term memory do.

#include <algorithm>

#include "state/transitions.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_unnoted = 20;

std::vector<std::string> scopes_of(const MemorySettings& memory, const Variables& values) {
  std::vector<std::string> scopes = memory.knowledge;
  for (const std::string& text : scope_templates(memory)) {
    scopes.push_back(expand_scope(text, values));
  }
  return scopes;
}

}  // namespace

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
