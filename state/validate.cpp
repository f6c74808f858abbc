// Which events can happen when. People see these reasons when a decision comes too late.

#include <algorithm>

#include <fmt/core.h>

#include "state/session.hpp"
#include "support/credentials.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Refusal unless(bool holds, const char* reason) { return holds ? Refusal() : reason; }

Refusal unless_at(const Session& session, const std::string& id, Stage stage) {
  const Call* call = find_call(session, id);
  return unless(call != nullptr && call->stage == stage, "its call is at another stage");
}

Refusal unless_waiting(const Session& session, const std::string& id) {
  if (!unless_at(session, id, Stage::waiting)) {
    return {};
  }
  if (find_unknown(session, id) != nullptr) {
    return fmt::format("call {} has an unknown outcome; say what became of it with `settle`", id);
  }
  std::vector<std::string> waiting;
  for (const Call& call : session.calls) {
    if (call.stage == Stage::waiting) {
      waiting.push_back(call.id);
    }
  }
  return fmt::format("call '{}' is not waiting for a person; {}", id,
                     waiting.empty() ? "no call is" : "these are: " + join(waiting, ", "));
}

Refusal object(const Session&, const auto&) { return {}; }

Refusal object(const Session& s, const Began&) { return unless(s.seq == 0, "it has begun"); }
Refusal object(const Session& s, const Imported&) { return unless(s.seq > 0, "it is empty"); }

// The reader of agent files makes only sound ones; this is for those that come in bundles.
Refusal flaw_in(const Agent& agent) {
  for (const Command* command : commands_of(agent)) {
    if (command->script && (*command->script >= command->words.size() ||
                            find_file(agent, command->words[*command->script]) == nullptr)) {
      return "a tool lacks its program";
    }
  }
  for (const Tool& tool : agent.tools) {
    if ((tool.kind == ToolKind::command && tool.command.words.empty()) ||
        (tool.kind == ToolKind::mcp && find_server(agent, tool.server) == nullptr) ||
        (tool.kind == ToolKind::agent && find_subagent(agent, tool.name) == nullptr)) {
      return fmt::format("tool {} lacks its program", tool.name);
    }
  }
  for (const std::string& scope : scope_templates(agent.memory)) {
    if (Refusal refusal = check_scope_template(scope)) {
      return refusal;
    }
  }
  for (const AgentFile& file : agent.files) {
    if (file.path.empty() || file.path[0] == '/' || file.path.find('\0') != std::string::npos) {
      return "an agent's file must have a relative path";
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    if (Refusal refusal = flaw_in(subagent.definition.agent)) {
      return refusal;
    }
  }
  return {};
}

Refusal object(const Session&, const AgentSet& e) {
  if (Refusal refusal = check_assignment({}, e.scope_values)) {
    return refusal;
  }
  for (const std::string& scope : scope_templates(e.agent.memory)) {
    if (Refusal refusal = check_scope(expand_scope(scope, e.scope_values))) {
      return refusal;
    }
  }
  return flaw_in(e.agent);
}

// So a bundle can hold notes only for a scope that one of its agents had.
Refusal unless_written(const Session& s, const std::string& scope) {
  return unless(!scope.empty() && scope == written_scope(s), "the agent does not write that scope");
}

Refusal object(const Session& s, const Remembered& e) {
  const Refusal refusal = check_note(e.text, e.tags);
  return refusal ? refusal : unless_written(s, e.scope);
}

Refusal object(const Session& s, const Concluded& e) {
  const auto is_past = [&](Seq ref) { return ref > 0 && ref <= s.seq; };
  return std::ranges::all_of(e.refs, is_past) ? unless_written(s, e.scope) : "it names no event";
}

Refusal object(const Session& s, const ToolsListed& e) {
  const Agent listing{.tools = e.tools, .files = s.agent.files, .servers = s.agent.servers};
  for (const Tool& tool : e.tools) {
    const Tool* known = find_tool(s.agent, tool.name);
    if (tool.kind != ToolKind::mcp || tool.server != e.server ||
        (known != nullptr && known->server != e.server)) {
      return fmt::format("the name {} is taken by another tool", tool.name);
    }
  }
  return find_server(s.agent, e.server) != nullptr ? flaw_in(listing) : "there is no such server";
}

Refusal object(const Session& s, const FellBack&) {
  return unless(s.agent.model && !s.agent.fallbacks.empty(), "there is no fallback");
}

Refusal object(const Session& s, const Reclaimed&) {
  return unless(s.moved, "the session has not moved");
}

Refusal object(const Session&, const FilesRecorded& e) {
  for (const FileEntry& entry : e.changed) {
    if (Refusal refusal = check_entry(entry)) {
      return refusal;
    }
    if (is_credential_path(entry.path)) {
      return fmt::format("'{}' is a place for credentials", brief(entry.path, 200));
    }
  }
  return {};
}

Refusal object(const Session& s, const Cancelled&) {
  return unless(s.standing.status != Status::done, "the session is already done");
}

Refusal object(const Session& s, const StepsPlanned& e) {
  const auto is_live = [&](const std::string& step) { return has_live_call(s, step); };
  return std::ranges::any_of(e.dropped, is_live) ? "a step that it drops has an open call"
                                                 : check_steps(s.plan, e.steps);
}

Refusal object(const Session& s, const StepCompleted& e) { return check_completion(s.plan, e.id); }

// Not the total number: a step whose call has acted must be able to save its output.
Refusal object(const Session&, const VariablesSet& e) { return check_assignment({}, e.variables); }

Refusal object(const Session& s, const Pinned& e) {
  if (trim(e.text).empty()) {
    return "a pin cannot be empty";
  }
  std::size_t bytes = e.text.size();
  for (const Pinned& pin : s.pins) {
    bytes += pin.text == e.text ? 0 : pin.text.size();
  }
  if (bytes > max_pinned_bytes) {
    return fmt::format("pins hold at most {} bytes in all, as every request carries them",
                       max_pinned_bytes);
  }
  return {};
}

Refusal object(const Session& s, const Unpinned& e) {
  return unless(is_pinned(s, e.text), "there is no such pin");
}

Refusal object(const Session& s, const Excluded& e) {
  return unless(std::ranges::count(s.window.excluded, e.ref) == 0, "it is excluded already");
}

// A span that reached ahead would cover messages in a loaded session that a live one still shows.
bool is_in_log(const Session& s, Span span) {
  return span.last < span.first || (span.first > 0 && span.last <= s.seq);
}

Refusal object(const Session& s, const Folded& e) {
  return unless(std::ranges::all_of(e.spans, [&](Span span) { return is_in_log(s, span); }),
                "it reaches outside the log");
}

Refusal object(const Session& s, const Withheld& e) {
  return unless(is_in_log(s, e.span), "it reaches outside the log");
}

Refusal object(const Session& s, const Summarized& e) {
  return unless(s.summarizing && e.span.last > s.synopsis.covers && e.span.last <= s.seq,
                "no such summary was begun");
}

Refusal object(const Session& s, const Queued& e) {
  return unless(std::ranges::count(s.request_keys, e.key) == 0, "that message was sent already");
}

Refusal object(const Session& s, const MessageAdded&) {
  return unless(!s.in_turn, "a turn is open");
}

Refusal object(const Session& s, const ModelAsked&) {
  return unless(s.agent.model && !s.in_turn && s.calls.empty(), "the model cannot be asked now");
}

Refusal object(const Session& s, const ModelReplied&) {
  return unless(s.phase == Phase::asking, "the model was not asked");
}

Refusal object(const Session& s, const TurnEnded&) {
  return unless(s.in_turn && s.calls.empty(), "no turn is at its end");
}

Refusal object(const Session& s, const StepCalled& e) { return check_completion(s.plan, e.step); }

Refusal object(const Session& s, const ApprovalAsked& e) {
  return unless_at(s, e.call, Stage::proposed);
}

Refusal object(const Session& s, const Approved& e) {
  if (Refusal refusal = unless_waiting(s, e.call)) {
    return refusal;
  }
  return unless(!is_question(s, *find_call(s, e.call)), "that call is a question; `answer` it");
}

Refusal object(const Session& s, const Answered& e) {
  if (Refusal refusal = unless_waiting(s, e.call)) {
    return refusal;
  }
  return unless(is_question(s, *find_call(s, e.call)),
                "that call is no question; `approve` or `deny` it");
}

Refusal object(const Session& s, const CallPaused& e) {
  return unless_at(s, e.call, Stage::started);
}

Refusal object(const Session& s, const Denied& e) { return unless_waiting(s, e.call); }

Refusal object(const Session& s, const CallStarted& e) {
  if (Refusal refusal = unless_at(s, e.call, Stage::proposed)) {
    return refusal;
  }
  return unless(find_tool(s.agent, find_call(s, e.call)->tool) != nullptr, "its tool is unknown");
}

Refusal object(const Session& s, const CallLost& e) { return unless_at(s, e.call, Stage::started); }

Refusal object(const Session& s, const InvestigationBegan& e) {
  return unless_at(s, e.call, Stage::interrupted);
}

Refusal object(const Session& s, const CallCleared& e) {
  return unless_at(s, e.call, Stage::investigating);
}

Refusal object(const Session& s, const CallFinished& e) {
  const Call* call = find_call(s, e.call);
  return unless(call != nullptr && call->step == e.step, "its call is not open");
}

Refusal object(const Session& s, const Settled& e) {
  if (find_unknown(s, e.call) != nullptr || !unless_at(s, e.call, Stage::interrupted)) {
    return {};
  }
  std::vector<std::string> unsettled;
  unsettled.reserve(s.unknowns.size());
  for (const Unknown& unknown : s.unknowns) {
    unsettled.push_back(unknown.call);
  }
  for (const Call& call : s.calls) {
    if (call.stage == Stage::interrupted) {
      unsettled.push_back(call.id);
    }
  }
  return fmt::format("the outcome of call '{}' is not in doubt; {}", e.call,
                     unsettled.empty() ? "none is" : "these are: " + join(unsettled, ", "));
}

}  // namespace

Refusal validate_event(const Session& session, const Event& event) {
  if (session.moved && !std::holds_alternative<Imported>(event) &&
      !std::holds_alternative<Reclaimed>(event)) {
    return "the session has moved";
  }
  return std::visit([&](const auto& e) { return object(session, e); }, event);
}

}  // namespace perdure
