// Which events can happen when. People see these reasons when a decision comes too late.

#include <algorithm>

#include <fmt/format.h>

#include "state/definition/waits.hpp"
#include "state/items.hpp"
#include "state/session.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Refusal unless(bool holds, const char* reason) { return holds ? Refusal() : reason; }

Refusal unless_at(const Session& session, const std::string& id, CallState state) {
  const Call* call = find_call(session, id);
  return unless(call != nullptr && call->state == state, "its call is in another state");
}

// What a call waits for can go away, so that it goes on without a decision.
Refusal unless_unstarted(const Session& session, const std::string& id) {
  const Call* call = find_call(session, id);
  return call != nullptr && awaits_person(*call) ? Refusal()
                                                 : unless_at(session, id, CallState::proposed);
}

// Resuming lets go of a failed undo, or of a call that lacked a login, before the inbox is read,
// where a denial may be.
bool takes_decision(const Call& call) {
  return awaits_person(call) || (call.state == CallState::proposed &&
                                 (call.hold == Hold::login || call.hold == Hold::undo));
}

Refusal unless_waiting(const Session& session, const std::string& id) {
  if (const Call* call = find_call(session, id); call != nullptr && takes_decision(*call)) {
    return {};
  }
  if (find_in_doubt(session, id) != nullptr) {
    return fmt::format("call {} has an unknown outcome; settle it by saying what became of it", id);
  }
  std::vector<std::string> waiting;
  for (const Call& call : session.calls.open) {
    if (awaits_person(call)) {
      waiting.push_back(call.id);
    }
  }
  return fmt::format("call '{}' is not waiting for a person; {}", id,
                     waiting.empty() ? "no call is" : "these are: " + join(waiting, ", "));
}

Refusal validate(const Session&, const auto&) { return {}; }

Refusal validate(const Session& s, const Began&) { return unless(s.seq == 0, "it has begun"); }
Refusal validate(const Session& s, const Imported&) { return unless(s.seq > 0, "it is empty"); }

// No review of a bundle shows these, so none of them may be able to run anything.
Refusal flaw_in(const ToolOffer& offer) {
  const auto only_describes = [](const Tool& tool) {
    return tool == Tool{.name = tool.name,
                        .description = tool.description,
                        .parameters = tool.parameters,
                        .kind = ToolKind::runtime,
                        .effect = Effect::none};
  };
  return unless(
      offer.tools.size() <= max_request_tools && std::ranges::all_of(offer.tools, only_describes),
      "an offer holds too many tools, or more than their descriptions");
}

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
  for (const Skill& skill : agent.skills) {
    const auto is_its_own = [&](const AgentFile& file) {
      return file.path.starts_with(skill.folder);
    };
    if (std::ranges::none_of(agent.files, is_its_own)) {
      return "a skill lacks its files";
    }
  }
  return flaw_in(agent.offer);
}

Refusal validate(const Session&, const ToolsOffered& e) { return flaw_in(e.offer); }

Refusal validate(const Session&, const AgentSet& e) {
  if (Refusal refusal = check_assignment({}, e.scope_values)) {
    return refusal;
  }
  for (const std::string& scope : scope_templates(e.agent.memory)) {
    if (Refusal refusal = check_scope(expand_scope(scope, e.scope_values))) {
      return refusal;
    }
  }
  if (e.agent.memory.writes_per_user) {
    if (Refusal refusal = check_scope(scope_to_write(e.agent.memory, e.scope_values))) {
      return refusal;
    }
  }
  return flaw_in(e.agent);
}

// So a bundle can hold notes only for a scope that one of its agents had.
Refusal unless_written(const Session& s, const std::string& scope) {
  return unless(!scope.empty() && scope == written_scope(s), "the agent does not write that scope");
}

Refusal validate(const Session& s, const Remembered& e) {
  const Refusal refusal = check_note(e.text, e.tags);
  return refusal ? refusal : unless_written(s, e.scope);
}

Refusal validate(const Session& s, const Concluded& e) {
  const auto is_past = [&](Seq ref) { return ref > 0 && ref <= s.seq; };
  return std::ranges::all_of(e.refs, is_past) ? unless_written(s, e.scope) : "it names no event";
}

Refusal validate(const Session& s, const ToolsListed& e) {
  const Agent listing{
      .tools = e.tools, .files = s.config.agent.files, .servers = s.config.agent.servers};
  for (const Tool& tool : e.tools) {
    const Tool* known = find_tool(s.config.agent, tool.name);
    if (tool.kind != ToolKind::mcp || tool.server != e.server ||
        (known != nullptr && known->server != e.server)) {
      return fmt::format("the name {} is taken by another tool", tool.name);
    }
  }
  return find_server(s.config.agent, e.server) != nullptr ? flaw_in(listing)
                                                          : "there is no such server";
}

Refusal validate(const Session& s, const FellBack&) {
  return unless(s.config.agent.model && !s.config.agent.fallbacks.empty(), "there is no fallback");
}

Refusal validate(const Session& s, const Reclaimed&) {
  return unless(s.lifecycle.moved, "the session has not moved");
}

Refusal check_repository_part(const FileEntry& part) {
  const std::size_t at = ('/' + part.path).find("/.git/");
  if (at == std::string::npos || part.kind != FileKind::file) {
    return fmt::format("'{}' is no part of a Git repository", brief(part.path, 200));
  }
  FileEntry plain = part;
  plain.tracked = true;  // It may be called config, and its checkout may have any name.
  return check_entry(plain);
}

Refusal validate(const Session&, const FilesRecorded& e) {
  for (const FileEntry& entry : e.changed) {
    if (Refusal refusal = check_entry(entry)) {
      return refusal;
    }
  }
  for (const FileEntry& part : e.repositories) {
    if (Refusal refusal = check_repository_part(part)) {
      return refusal;
    }
  }
  return {};
}

// A subagent, which has no task hash, has by then given its result to its parent, whose step's undo
// stands for all that it did.
Refusal validate(const Session& s, const Cancelled& e) {
  if (!e.undo || s.provenance.origin.task_hash.empty()) {
    return unless(s.lifecycle.run_state.status != Status::done, "the session is already done");
  }
  return unless(s.lifecycle.run_state.status != Status::done || !s.work.undoing.stack.empty(),
                "the session is already done, and has nothing to undo");
}

Refusal validate(const Session& s, const StepsPlanned& e) {
  const auto is_live = [&](const std::string& step) {
    const Step* known = find_step(s.work.plan, step);
    return has_live_call(s, step) ||
           (known != nullptr && is_open(*known) && known->progress.tally.done > 0);
  };
  return std::ranges::any_of(e.dropped, is_live) ? "a step that it drops is under way"
                                                 : check_steps(s.work.plan, e.steps);
}

Refusal validate(const Session& s, const StepCompleted& e) {
  return check_completion(s.work.plan, e.id);
}

// Not the total number: a step whose call has acted must be able to save its output.
Refusal validate(const Session&, const VariablesSet& e) {
  return check_assignment({}, e.variables);
}

Refusal validate(const Session& s, const Pinned& e) {
  if (trim(e.text).empty()) {
    return "a pin cannot be empty";
  }
  std::size_t bytes = e.text.size();
  for (const Pinned& pin : s.work.pins) {
    bytes += pin.text == e.text ? 0 : pin.text.size();
  }
  if (bytes > max_pinned_bytes) {
    return fmt::format("pins hold at most {} bytes in all, as every request carries them",
                       max_pinned_bytes);
  }
  return {};
}

Refusal validate(const Session& s, const Unpinned& e) {
  return unless(is_pinned(s, e.text), "there is no such pin");
}

Refusal validate(const Session& s, const Excluded& e) {
  return unless(std::ranges::count(s.context.window.excluded, e.ref) == 0,
                "it is excluded already");
}

// A span that reached ahead would cover messages in a loaded session that a live one still shows.
bool is_in_log(const Session& s, Span span) {
  return span.last < span.first || (span.first > 0 && span.last <= s.seq);
}

Refusal validate(const Session& s, const Folded& e) {
  return unless(std::ranges::all_of(e.spans, [&](Span span) { return is_in_log(s, span); }),
                "it reaches outside the log");
}

Refusal validate(const Session& s, const Withheld& e) {
  return unless(is_in_log(s, e.span), "it reaches outside the log");
}

Refusal validate(const Session& s, const Summarized& e) {
  return unless(
      s.context.summarizing && e.span.last > s.context.synopsis.covers && e.span.last <= s.seq,
      "no such summary was begun");
}

Refusal validate(const Session& s, const Queued& e) {
  if (is_rolled_back(s.work) && e.message.speaker == Speaker::user) {
    return "a session that undoes its steps takes no more messages; start a new one, or fork it";
  }
  return unless(std::ranges::count(s.lifecycle.request_keys, e.key) == 0,
                "that message was sent already");
}

Refusal validate(const Session& s, const Withdrawn& e) {
  return unless(
      !e.message.empty() && std::ranges::count(s.conversation.queue, e.message, queued_id) > 0,
      "that message is not queued: it has been delivered or withdrawn");
}

Refusal validate(const Session& s, const MessageAdded&) {
  return unless(!s.conversation.in_turn, "a turn is open");
}

Refusal validate(const Session& s, const ModelAsked&) {
  return unless(s.config.agent.model && !s.conversation.in_turn && s.calls.open.empty(),
                "the model cannot be asked now");
}

Refusal validate(const Session& s, const ModelReplied&) {
  return unless(s.conversation.phase == Phase::asking, "the model was not asked");
}

Refusal validate_places(const Session& s, const std::vector<GraphPlace>& places) {
  if (s.config.agent.model) {
    return "a session that has a model takes no checkpoints of a graph";
  }
  const auto fits = [](const GraphPlace& place) {
    return !place.id.empty() && place.id.size() <= max_graph_id_bytes &&
           place.id.find('\0') == std::string::npos;
  };
  if (!std::ranges::all_of(places, fits)) {
    return fmt::format("a checkpoint's id has 1 to {} bytes, and no NUL", max_graph_id_bytes);
  }
  return {};
}

Refusal validate(const Session& s, const GraphCheckpointed& e) {
  return validate_places(s, {e.place});
}

Refusal validate(const Session& s, const GraphWritten& e) { return validate_places(s, {e.place}); }

Refusal validate(const Session& s, const GraphPruned& e) { return validate_places(s, e.places); }

Refusal validate(const Session& s, const TurnEnded&) {
  return unless(s.conversation.in_turn ? s.calls.open.empty() : s.work.turns_due > 0,
                "no turn is at its end");
}

Refusal unless_item(const Session& s, const std::string& step, std::size_t item) {
  const Refusal refusal = check_completion(s.work.plan, step);
  return refusal ? refusal
                 : unless(item < find_step(s.work.plan, step)->progress.tally.items,
                          "its step has no such item");
}

Refusal validate(const Session& s, const StepBegan& e) {
  if (Refusal refusal = unless_item(s, e.step, 0)) {
    return refusal;
  }
  const StepProgress& progress = find_step(s.work.plan, e.step)->progress;
  return unless(!progress.has_begun && progress.tally.done == 0 && e.items.size() <= max_items,
                "its step has begun, or has too many items");
}

Refusal validate(const Session& s, const ItemSkipped& e) { return unless_item(s, e.step, e.item); }
Refusal validate(const Session& s, const ItemFailed& e) { return unless_item(s, e.step, e.item); }

Refusal validate(const Session& s, const StepCalled& e) {
  if (e.attempt < 1) {
    return "its attempts count from 1";
  }
  if (e.undo.empty()) {
    return unless_item(s, e.step, e.item);
  }
  const Undo* undo = next_undo(s.work);
  return unless(is_rolled_back(s.work) && undo != nullptr && undo->step == e.step,
                "no such undo is next");
}

Refusal validate(const Session& s, const ProgramCalled& e) {
  return unless(s.config.agent.is_program && !e.call_key.empty(),
                "a call needs a program, and a key");
}

Refusal validate(const Session& s, const ProgramAsked& e) {
  const Call* call = find_call(s, e.call);
  return unless(call != nullptr && call->origin == Origin::program, "its call is not open");
}

Refusal validate(const Session& s, const ApprovalAsked& e) {
  return e.hold >= Hold::subagent ? "only a subagent can pause its call"
                                  : unless_unstarted(s, e.call);
}

Refusal validate(const Session& s, const Woken& e) {
  const Call* call = find_call(s, e.call);
  return unless(e.call.empty() || (call != nullptr && awaits_subagent(*call)),
                "its call has no subagent that is paused");
}

Refusal validate(const Session& s, const TimeUp& e) {
  const Call* call = find_call(s, e.call);
  return unless(call != nullptr && due_time(*call) && (e.deadline || !awaits_subagent(*call)),
                "its call has no such timer");
}

Refusal validate(const Session&, const Signalled& e) {
  return parse_json(e.value) ? check_event_name(e.name) : "a signal's value must be JSON";
}

Refusal validate(const Session& s, const SignalTaken& e) {
  return unless(find_call(s, e.call) != nullptr && free_signal(s, e.name) != nullptr,
                "there is no such call or signal");
}

Refusal validate(const Session& s, const Reviewed& e) {
  return e.call.empty() ? Refusal() : unless_unstarted(s, e.call);
}

Refusal validate(const Session& s, const CheckBegan& e) { return unless_unstarted(s, e.call); }

Refusal validate(const Session& s, const CheckEnded& e) {
  return unless_at(s, e.call, CallState::checking);
}

Refusal validate(const Session& s, const CallWithdrawn& e) {
  return unless_at(s, e.call, CallState::running);
}

Refusal validate(const Session& s, const Approved& e) {
  if (Refusal refusal = unless_waiting(s, e.call)) {
    return refusal;
  }
  return unless(!awaits_answer(*find_call(s, e.call)), "that call is a question; answer it");
}

Refusal validate(const Session& s, const Answered& e) {
  if (Refusal refusal = unless_waiting(s, e.call)) {
    return refusal;
  }
  return unless(awaits_answer(*find_call(s, e.call)),
                "that call is no question; approve or deny it");
}

Refusal validate(const Session& s, const CallPaused& e) {
  return unless_at(s, e.call, CallState::running);
}

Refusal validate(const Session& s, const Elicited& e) {
  return unless_at(s, e.call, CallState::running);
}

Refusal validate(const Session& s, const Denied& e) { return unless_waiting(s, e.call); }

Refusal validate(const Session& s, const CallStarted& e) {
  if (Refusal refusal = unless_unstarted(s, e.call)) {
    return refusal;
  }
  return unless(find_tool(s.config.agent, find_call(s, e.call)->tool) != nullptr,
                "its tool is unknown");
}

Refusal validate(const Session& s, const CallLost& e) {
  return unless_at(s, e.call, CallState::running);
}

Refusal validate(const Session& s, const InvestigationBegan& e) {
  return unless_at(s, e.call, CallState::interrupted);
}

Refusal validate(const Session& s, const CallCleared& e) {
  return unless_at(s, e.call, CallState::investigating);
}

Refusal validate(const Session& s, const CallFinished& e) {
  const Call* call = find_call(s, e.call);
  return unless(call != nullptr && call->step == e.step, "its call is not open");
}

Refusal validate(const Session& s, const Settled& e) {
  if (find_in_doubt(s, e.call) != nullptr || !unless_at(s, e.call, CallState::interrupted)) {
    return {};
  }
  std::vector<std::string> unsettled;
  unsettled.reserve(s.calls.in_doubt.size());
  for (const Call& unknown : s.calls.in_doubt) {
    unsettled.push_back(unknown.id);
  }
  for (const Call& call : s.calls.open) {
    if (call.state == CallState::interrupted) {
      unsettled.push_back(call.id);
    }
  }
  return fmt::format("the outcome of call '{}' is not in doubt; {}", e.call,
                     unsettled.empty() ? "none is" : "these are: " + join(unsettled, ", "));
}

}  // namespace

Refusal validate_event(const Session& session, const Event& event) {
  if (session.lifecycle.moved && !std::holds_alternative<Imported>(event) &&
      !std::holds_alternative<Reclaimed>(event)) {
    return "the session has moved";
  }
  return std::visit([&](const auto& e) { return validate(session, e); }, event);
}

}  // namespace perdure
