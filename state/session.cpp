#include "state/session.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "support/hash.hpp"
#include "support/json.hpp"

namespace perdure {
namespace {

std::string key_of(const std::vector<std::string>& key, const std::string& arguments) {
  const Json given = parse_json(arguments).value_or(Json());
  Json::Array values;
  for (const std::string& name : key) {
    const Json& value = given[name];
    // A model that retries may write 17 as "17".
    values.push_back(value.is_string() ? parse_json(value.text()).value_or(value) : value);
  }
  return canonical(values);
}

}  // namespace

std::string_view type_of(const Event& event) {
  return std::visit([](const auto& e) { return e.type; }, event);
}

bool is_decision(const Event& event) {
  return std::holds_alternative<Approved>(event) || std::holds_alternative<Denied>(event) ||
         std::holds_alternative<Settled>(event) || std::holds_alternative<Cancelled>(event) ||
         std::holds_alternative<Pinned>(event) || std::holds_alternative<Unpinned>(event) ||
         std::holds_alternative<Excluded>(event) || std::holds_alternative<Answered>(event) ||
         std::holds_alternative<Queued>(event);
}

Status status_of(const Session& session) {
  return session.moved ? Status::moved : session.standing.status;
}

bool has_functions(const Agent& agent) {
  return std::ranges::count(agent.tools, ToolKind::function, &Tool::kind) > 0;
}

bool runs_unattended(const Session& session) {
  return session.trusted && !session.moved && !session.agent.source.empty() &&
         !has_functions(session.agent);
}

bool is_runnable(const Session& session) {
  const Stopped& standing = session.standing;
  return standing.status == Status::running || standing.decided ||
         (standing.status == Status::interrupted && standing.reason.empty());
}

bool awaits_decision(const Stopped& standing) {
  return standing.status == Status::waiting && standing.limit == Limit::none;
}

const Call* find_call(const Session& session, std::string_view id) {
  const auto found = std::ranges::find(session.calls, id, &Call::id);
  return found == session.calls.end() ? nullptr : &*found;
}

const Unknown* find_unknown(const Session& session, std::string_view id) {
  const auto found = std::ranges::find(session.unknowns, id, &Unknown::call);
  return found == session.unknowns.end() ? nullptr : &*found;
}

bool has_live_call(const Session& session, std::string_view step) {
  return std::ranges::any_of(session.calls, [&](const Call& call) {
    return call.step == step && (call.veto == Veto::none || call.started_at != 0);
  });
}

bool is_pinned(const Session& session, std::string_view text) {
  return std::ranges::count(session.pins, text, &Pinned::text) > 0;
}

bool is_question(const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.agent, call.tool);
  return tool != nullptr && tool->kind == ToolKind::question;
}

ContextSettings context_settings(const Session& session) {
  const ContextSettings* preset = find_preset(session.agent, session.override.preset);
  ContextSettings settings = preset != nullptr ? *preset : session.agent.context;
  if (!session.override.mode.empty() && session.override.mode != settings.mode) {
    settings.mode = session.override.mode;
    settings.recent_turns = 0;
  }
  return settings;
}

std::string written_scope(const Session& session) {
  return expand_scope(session.agent.memory.writes, session.scope_values);
}

bool may_repeat(const Session& session, const Call& call, const Unknown& earlier) {
  const Tool* tool = find_tool(session.agent, call.tool);
  if (tool == nullptr) {
    return false;
  }
  if (call.tool != earlier.tool) {
    return tool->effect != Effect::none && tool->kind != ToolKind::runtime &&
           find_tool(session.agent, earlier.tool) == nullptr;
  }
  // A part of the key that the earlier call lacks may have had another name then.
  const Json then = parse_json(earlier.arguments).value_or(Json());
  std::vector<std::string> key = tool->key;
  std::erase_if(key, [&](const std::string& name) { return then.find(name) == nullptr; });
  return key_of(key, call.arguments) == key_of(key, earlier.arguments);
}

std::string repeat_warning(const Unknown& earlier) {
  return fmt::format("it may repeat call {}, whose outcome is unknown", earlier.call);
}

std::optional<std::uint64_t> declared_key(const Agent& agent, const Call& call) {
  const Tool* tool = find_tool(agent, call.tool);
  if (tool == nullptr || tool->kind == ToolKind::workspace || tool->effect != Effect::once ||
      tool->key.empty()) {
    return std::nullopt;
  }
  return checksum(key_of(tool->key, call.arguments), checksum(tool->name));
}

std::string next_call_id(const Session& session, std::size_t offset) {
  return fmt::format("{}-{}", session.origin.nonce, session.counters.calls + offset + 1);
}

void apply_without_messages(Session& session, const Entry& entry) {
  apply(session, entry);
  session.window.messages.clear();
}

Entry advance(Session& session, Event event, Milliseconds now) {
  const bool opens_turn =
      std::holds_alternative<ModelAsked>(event) || std::holds_alternative<ModelReplied>(event);
  Entry entry{.seq = session.seq + 1,
              .turn = session.turn + (opens_turn ? 1 : 0),
              .time = now,
              .event = std::move(event)};
  apply(session, entry);
  return entry;
}

Effect effect_of(const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.agent, call.tool);
  return tool == nullptr ? call.effect : std::max(call.effect, tool->effect);
}

Tool as_attempted(Tool tool, const Call& call) {
  tool.timeout = std::max(tool.timeout, call.timeout);
  return tool;
}

bool is_untold(const Session& session, const KeyedEffect& made) {
  return made.told_at == 0 || contains(session.window.folded, made.told_at);
}

std::string describe_pins(const std::vector<Pinned>& pins) {
  std::string text;
  for (const Pinned& pin : pins) {
    text += pin.text + '\n';
  }
  return pins.empty() ? "" : "<pinned>\n" + text + "</pinned>";
}

}  // namespace perdure
