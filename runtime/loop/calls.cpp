#include "runtime/loop/calls.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/loop/plan_tools.hpp"
#include "runtime/loop/steps.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// Timeouts and the like. Crashes do not count: they say nothing about the call.
constexpr int max_losses = 3;

bool runs_alone(const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.agent, call.tool);
  return effect_of(session, call) != Effect::none || (tool != nullptr && is_plan_tool(*tool));
}

std::vector<Event> finish_unknown(const Session& session, const Call& call,
                                  const std::string& why) {
  return finish(session, call, Outcome::unknown,
                std::string(trim(
                    fmt::format("{} this call was interrupted, and may or may not have taken "
                                "effect. Do not assume either. A repeat of it waits for a person's "
                                "approval.\n{}\n{}",
                                unknown_outcome, call.lost_output, why))));
}

Decision refuse(const Session& session, const Call& call, const std::string& why) {
  if (call.may_have_happened) {
    return {finish_unknown(session, call, "It was not tried again: " + why)};
  }
  return {finish(session, call, Outcome::not_run, "Error: not run: " + why)};
}

// A warning in answer to the reply that is being carried out has not been read yet.
bool is_out_of_sight(const Session& session, const KeyedEffect& made) {
  return is_untold(session, made) ||
         (made.told_at != made.ref && made.told_at > session.last_reply);
}

// What rules a call out, whatever its arguments.
Refusal veto(const Session& session, const Call& call) {
  switch (call.veto) {
    case Veto::cut_off:
      return "your reply was cut off at the output limit, so the arguments may be incomplete. Make "
             "the call again, shorter.";
    case Veto::denied:
      return "a person denied this call. " + call.reason;
    case Veto::cancelled:
      return "the session was cancelled.";
    case Veto::none:
      break;
  }
  if (find_tool(session.agent, call.tool) == nullptr) {
    return fmt::format("there is no tool named '{}'. The tools are: {}", brief(call.tool, 100),
                       join(tool_names(session.agent), ", "));
  }
  // The model cannot see that this call was made, so it is told once before it may repeat it.
  const std::optional<std::uint64_t> key = declared_key(session.agent, call);
  const auto earlier = std::ranges::find_if(
      session.keyed_effects, [&](const KeyedEffect& made) { return made.key == key; });
  if (earlier != session.keyed_effects.end() && call.step.empty() && call.started_at == 0 &&
      is_out_of_sight(session, *earlier)) {
    return fmt::format(
        "this call was made earlier, and it succeeded; its result is at ref {}. Make it "
        "again only if it should happen twice.",
        earlier->ref);
  }
  // The model made this call without knowing of the settlement, so it may well be a retry.
  for (const auto& [subject, verdict] : session.settlements) {
    if (verdict.happened && call.step.empty() && call.approved_at < subject.since &&
        may_repeat(session, call, subject)) {
      return fmt::format(
          "a person confirmed that your earlier call of {}, whose outcome was unknown, "
          "did happen. Make this call again only if it is for something else.",
          subject.tool);
    }
  }
  return {};
}

// An approval covers only the unknown outcomes that existed when it was given.
std::optional<ApprovalAsked> approval_needed(const Session& session, const Call& call,
                                             const Tool& tool) {
  if (tool.kind == ToolKind::question) {
    return ApprovalAsked{call.id, "it needs an answer"};
  }
  const bool gated = call.gated || tool.approval;
  for (const Unknown& unknown : session.unknowns) {
    if (unknown.since > call.approved_at && may_repeat(session, call, unknown)) {
      return ApprovalAsked{call.id, repeat_warning(unknown), gated};
    }
  }
  if (gated && call.approved_at == 0) {
    if (call.copied) {
      return ApprovalAsked{
          call.id, "it was open when this copy was made, so the source may run it too", true};
    }
    return ApprovalAsked{
        call.id, tool.approval ? tool.name + " needs approval" : "it needs fresh approval", true};
  }
  return std::nullopt;
}

// Approval is asked before a call's time has come, so that a person sees all of a reply's at once.
Decision advance_proposed(const Session& session, const Call& call, bool may_start) {
  if (call.settled_result) {
    return {finish(session, call, Outcome::succeeded, *call.settled_result)};
  }
  if (const Refusal refusal = veto(session, call)) {
    return refuse(session, call, *refusal);
  }
  const Tool& tool = *find_tool(session.agent, call.tool);
  const std::optional<ApprovalAsked> approval = approval_needed(session, call, tool);
  if (!approval && !may_start) {
    return {};
  }
  if (const Refusal refusal = check_arguments(tool, call.arguments)) {
    return refuse(session, call, *refusal);
  }
  if (approval) {
    return {{*approval}};
  }
  if (is_plan_tool(tool)) {
    return {answer_plan_tool(session, call)};
  }
  return {{CallStarted{call.id}}, {RunCall{call.id}}};
}

}  // namespace

bool is_running(const Call& call) {
  return call.stage == Stage::started || call.stage == Stage::investigating;
}

bool is_held(const Call& call) {
  return call.stage == Stage::waiting || call.stage == Stage::paused ||
         call.stage == Stage::stalled;
}

Decision advance_calls(const Session& session) {
  // First of all, since any other call might repeat it or race its check.
  if (const auto call = std::ranges::find(session.calls, Stage::interrupted, &Call::stage);
      call != session.calls.end()) {
    return {{InvestigationBegan{call->id}}, {InvestigateCall{call->id}}};
  }
  const std::ptrdiff_t running = std::ranges::count_if(session.calls, is_running);
  bool none_ahead = running == 0;
  bool only_readers_ahead = std::ranges::none_of(session.calls, [&](const Call& call) {
    return is_running(call) && runs_alone(session, call);
  });

  for (const Call& call : session.calls) {
    const bool alone = runs_alone(session, call);
    if (call.stage == Stage::proposed) {
      const bool may_start =
          alone ? none_ahead : only_readers_ahead && running < max_parallel_calls;
      if (Decision next = advance_proposed(session, call, may_start); !next.events.empty()) {
        return next;
      }
    }
    // A reply's calls are in the order that the model meant. Ready steps have none among them.
    if (!is_held(call) || call.step.empty()) {
      none_ahead = false;
      only_readers_ahead = only_readers_ahead && !alone;
    }
  }
  return {};
}

Refusal check_arguments(const Tool& tool, const std::string& arguments) {
  JsonFault fault{"they are not an object"};
  const std::optional<Json> value = parse_json(arguments, &fault);
  if (!value || !value->is_object()) {
    return "the arguments must be a valid JSON object: " + describe(fault);
  }
  const Refusal refusal = validate(parse_stored_json(tool.parameters), *value);
  return refusal ? "invalid arguments: " + *refusal : refusal;
}

std::vector<Event> finish(const Session& session, const Call& call, Outcome outcome,
                          std::string output) {
  std::vector<Event> events;
  if (!call.step.empty() && outcome == Outcome::succeeded) {
    events = completion(*find_step(session.plan, call.step), output);
  }
  const std::size_t shown =
      call.step.empty() ? shown_bytes(session, output, session.calls_in_reply) : 0;
  events.insert(events.begin(),
                CallFinished{call.id, outcome, std::move(output), shown, call.step});
  return events;
}

std::vector<Event> events_after(const Session& session, const Call& call, ToolResult result) {
  using enum ToolResult::Ending;
  if (result.ending == paused || result.ending == at_limit || result.ending == stalled) {
    return {CallPaused{call.id, result.ending == stalled, result.ending == at_limit,
                       std::move(result.output)}};
  }
  // An attempt that never began says nothing about the one before it. Nor does one that a server
  // turns down, as it may do just because that one is at work, or has worked.
  const Tool* tool = find_tool(session.agent, call.tool);
  const bool is_remote =
      tool != nullptr && (tool->kind == ToolKind::http || tool->kind == ToolKind::mcp);
  const bool tells_nothing = result.ending == unsent || (result.ending == failed && is_remote);
  if (effect_of(session, call) != Effect::none &&
      (result.ending == lost || (tells_nothing && call.may_have_happened))) {
    return {CallLost{call.id, std::move(result.output)}};
  }
  Outcome outcome = result.ending == succeeded ? Outcome::succeeded : Outcome::failed;
  outcome = result.ending == in_doubt ? Outcome::unknown : outcome;
  std::vector<Event> events = finish(session, call, outcome, std::move(result.output));
  auto& finished = std::get<CallFinished>(events.front());
  finished.images = std::move(result.images);
  finished.usage = result.usage;
  return events;
}

std::vector<Event> events_after(const Session& session, const Call& call, Finding finding) {
  using enum Finding::Verdict;
  if (finding.result) {
    return events_after(session, call, std::move(*finding.result));
  }
  if (finding.verdict == happened) {
    return finish(session, call, Outcome::succeeded, std::move(finding.output));
  }
  const Effect effect = effect_of(session, call);
  if (finding.verdict == resumable) {
    return {CallCleared{call.id, effect != Effect::none}};
  }
  const bool in_doubt = finding.verdict == cannot_tell && effect != Effect::none;
  const bool exhausted = call.losses >= max_losses;
  if (in_doubt && (effect == Effect::once || exhausted)) {
    return finish_unknown(session, call, finding.output);
  }
  if (exhausted) {
    return finish(
        session, call, Outcome::failed,
        fmt::format("Error: {} attempts did not finish, and its check says that none took "
                    "effect. The last one: {}",
                    call.losses, call.lost_output));
  }
  return {CallCleared{call.id, in_doubt}};
}

}  // namespace perdure
