#include "state/session.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "support/hash.hpp"

namespace perdure {

std::string queued_id(const QueuedItem& item) {
  return is_from_user(item) ? digest(item.message.text).substr(0, 12) : "";
}

Status status_of(const Session& session) {
  return session.lifecycle.moved ? Status::moved : session.lifecycle.run_state.status;
}

bool has_functions(const Agent& agent) {
  return agent.is_program || agent.reviews_answer ||
         std::ranges::count(agent.tools, ToolKind::function, &Tool::kind) > 0;
}

bool runs_unattended(const Session& session) {
  return is_trusted(session) && !session.lifecycle.moved && !session.config.agent.source.empty() &&
         session.config.agent.supplier.empty();
}

std::string queue_name(const Session& session) {
  const Agent& agent = session.config.agent;
  return has_functions(agent) ? with_functions(agent.name) : agent.name;
}

std::string with_functions(const std::string& agent) { return agent + "\twith functions"; }

bool is_runnable(const Session& session) {
  const Stopped& run_state = session.lifecycle.run_state;
  return run_state.status == Status::running || run_state.decided || has_awaited_signal(session) ||
         (run_state.status == Status::interrupted && run_state.cause != StopCause::not_started);
}

bool is_own_call(const Provenance& provenance, std::string_view call) {
  const std::size_t hyphen = std::min(call.rfind('-'), call.size());
  const std::string_view nonce = call.substr(0, hyphen);
  std::int64_t number = 0;
  std::from_chars(call.begin() + std::min(hyphen + 1, call.size()), call.end(), number);
  return nonce == provenance.origin.nonce ||
         std::ranges::any_of(provenance.lineage, [&](const Ancestor& ancestor) {
           return ancestor.nonce == nonce && number <= ancestor.calls;
         });
}

// In format 1, a model could write over the variable that names the user.
bool is_given(const Work& work, std::string_view name) {
  const Variable* variable = find_variable(work.variables, name);
  return (variable != nullptr && variable->given) || (name == "user" && !work.user.empty());
}

const Call* find_call(const Session& session, std::string_view id) {
  const auto found = std::ranges::find(session.calls.open, id, &Call::id);
  return found == session.calls.open.end() ? nullptr : &*found;
}

const Call* find_in_doubt(const Session& session, std::string_view id) {
  const auto found = std::ranges::find(session.calls.in_doubt, id, &Call::id);
  return found == session.calls.in_doubt.end() ? nullptr : &*found;
}

bool has_live_call(const Session& session, std::string_view step) {
  return std::ranges::any_of(session.calls.open, [&](const Call& call) {
    return call.step == step && (call.veto == Veto::none || call.started_at != 0);
  });
}

bool is_pinned(const Session& session, std::string_view text) {
  return std::ranges::count(session.work.pins, text, &Pinned::text) > 0;
}

ContextSettings context_settings(const Session& session) {
  const ContextSettings* preset =
      find_preset(session.config.agent, session.conversation.override.preset);
  ContextSettings settings = preset != nullptr ? *preset : session.config.agent.context;
  if (!session.conversation.override.mode.empty() &&
      session.conversation.override.mode != settings.mode) {
    settings.mode = session.conversation.override.mode;
    settings.recent_turns = 0;
  }
  return settings;
}

std::string written_scope(const Session& session) {
  return scope_to_write(session.config.agent.memory, session.config.scope_values);
}

std::string next_call_id(const Session& session, std::size_t offset) {
  return fmt::format("{}-{}", session.provenance.origin.nonce,
                     session.usage.counters.calls + offset + 1);
}

void apply_without_messages(Session& session, const Entry& entry) {
  apply(session, entry);
  session.context.window.messages.clear();
}

Entry advance(Session& session, Event event, Milliseconds now) {
  const bool opens_turn =
      std::holds_alternative<ModelAsked>(event) || std::holds_alternative<ModelReplied>(event) ||
      (std::holds_alternative<TurnEnded>(event) && !session.conversation.in_turn);
  Entry entry{.seq = session.seq + 1,
              .turn = session.turn + (opens_turn ? 1 : 0),
              .time = now,
              .event = std::move(event)};
  apply(session, entry);
  return entry;
}

Effect effect_of(const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.config.agent, call.tool);
  return tool == nullptr ? call.effect : std::max(call.effect, tool->effect);
}

Tool as_attempted(Tool tool, const Call& call) {
  tool.timeout = std::max(tool.timeout, call.timeout);
  return tool;
}

}  // namespace perdure
