#include "runtime/loop/calls.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/context/tool_offer.hpp"
#include "runtime/loop/items.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/loop/steps.hpp"
#include "runtime/loop/waits.hpp"
#include "runtime/models/transcript.hpp"
#include "state/items.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"
#include "tools/allow.hpp"
#include "tools/schema/condition.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// Timeouts and the like. Crashes do not count: they say nothing about the call.
constexpr int max_losses = 3;

bool runs_alone(const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.config.agent, call.tool);
  return effect_of(session, call) != Effect::none || (tool != nullptr && is_plan_tool(*tool)) ||
         (call.origin == Origin::model && is_wait(session, call));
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
  if (is_half_done(call)) {
    return {finish(session, call, Outcome::failed,
                   "Error: this call stopped at its server's question, and what it did before "
                   "asking stands. It did not go on: " +
                       why)};
  }
  if (call.veto == Veto::overdue && !call.lost_output.empty()) {
    return {finish(session, call, Outcome::failed, "Error: it did not finish, and " + why)};
  }
  return {finish(session, call, Outcome::not_run, std::string(not_run_outcome) + why)};
}

// What rules a call out, whatever its arguments.
Refusal veto(const Session& session, const Call& call) {
  switch (call.veto) {
    case Veto::cut_off:
      return "your reply was cut off at the output limit, so the arguments may be incomplete. Make "
             "the call again, shorter.";
    case Veto::refused:
      return "the server refused the reply that made this call.";
    case Veto::denied:
      return "a person denied this call. " + call.detail;
    case Veto::cancelled:
      return session.work.undoing.cause == Rollback::failure ? "another step has failed."
                                                             : "the session was cancelled.";
    case Veto::expired:
    case Veto::overdue:
      return describe_expiry(call);
    case Veto::none:
      break;
  }
  if (const Agent& agent = session.config.agent; find_tool(agent, call.tool) == nullptr) {
    return fmt::format("there is no tool named '{}'. The tools are: {}", brief(call.tool, 100),
                       join(map_to_vector(offered_tools(agent), &Tool::name), ", "));
  }
  return {};
}

// By the tool's own rule. A condition that cannot be evaluated counts as met.
bool needs_approval(const Call& call, const Tool& tool) {
  if (!tool.allow.empty() &&
      is_allowed(tool.allow, parse_json(call.arguments).value_or(Json())["command"].text())) {
    return false;
  }
  if (!tool.approval_if) {
    return tool.approval;
  }
  const Evaluation evaluation = evaluate_approval(tool, call.arguments);
  return evaluation.holds || evaluation.fault;
}

bool is_gated(const Call& call, const Tool& tool) {
  return (call.gated || needs_approval(call, tool)) && tool.kind != ToolKind::question;
}

// What the call has to wait for, if anything. The ledger's reason says more than the tool's.
std::optional<ApprovalAsked> hold_on(const Call& call, const Tool& tool, const Ruling& ruling) {
  const bool gated = is_gated(call, tool);
  if (ruling.kind == Ruling::Kind::hold) {
    return ApprovalAsked{call.id, ruling.hold, ruling.precedents, gated};
  }
  if (ruling.kind == Ruling::Kind::run && tool.kind == ToolKind::question) {
    return ApprovalAsked{call.id, Hold::answer};
  }
  if (!gated || call.approved_at > 0) {
    return std::nullopt;
  }
  const Hold hold = tool.approval || tool.reviewed ? Hold::approval : Hold::untrusted;
  return ApprovalAsked{call.id, call.copied ? Hold::copied : hold, {}, true};
}

bool is_asked_already(const Call& call, const ApprovalAsked& asked) {
  return call.state == CallState::waiting && call.hold == asked.hold &&
         std::ranges::all_of(asked.precedents, [&](const std::string& earlier) {
           return std::ranges::count(call.precedents, earlier, &Precedent::call) > 0;
         });
}

Decision reuse(const Session& session, const Call& call, EarlierCall earlier) {
  std::vector<Event> events = finish(session, call, Outcome::succeeded, std::move(earlier.output));
  std::get<CallFinished>(events.front()).earlier = std::move(earlier.id);
  return {std::move(events)};
}

// For a call that nothing holds, whose turn has come.
Decision begin(const Session& session, const Call& call, const Tool& tool, Ruling ruling) {
  if (ruling.kind == Ruling::Kind::wait) {
    // Two sessions that have given way to each other must not come back at the same instant.
    return {
        {},
        {AwaitOtherSession{20 + static_cast<Milliseconds>(checksum(call.id, session.seq) % 160)}}};
  }
  if (ruling.kind == Ruling::Kind::check) {
    return {{CheckBegan{call.id}}, {CheckEarlierCall{call.id, std::move(ruling.earlier)}}};
  }
  if (is_plan_tool(tool)) {
    return {answer_plan_tool(session, call)};
  }
  // Not before its turn, since the program may go by what the calls ahead of it have done.
  if (tool.reviewed && !call.review && call.approved_at == 0) {
    return {{}, {Review{call.id}}};
  }
  return {{CallStarted{call.id}}, {RunCall{call.id}}};
}

// A person is asked before a call's turn has come, and so sees all of a reply's at once.
Decision advance_unstarted(const Session& session, const Ledger& ledger, const Call& call,
                           bool may_start) {
  if (call.settled_result) {
    return {finish(session, call, Outcome::succeeded, *call.settled_result)};
  }
  if (is_wait(session, call) && (call.veto == Veto::none || call.veto >= Veto::expired)) {
    return advance_wait(session, call, may_start);
  }
  // A call that is made after its deadline is given the least time there is, and must not start.
  if (std::optional<Event> late = timer_event(call, session.updated + 1)) {
    return {{std::move(*late)}};
  }
  if (const Refusal refusal = veto(session, call)) {
    return refuse(session, call, *refusal);
  }
  const Tool& tool = *find_tool(session.config.agent, call.tool);
  const bool may_ask = tool.kind == ToolKind::question || !session.calls.in_doubt.empty() ||
                       (is_gated(call, tool) && call.approved_at == 0);
  if (!may_start && !may_ask) {
    return {};
  }
  if (const std::string_view stand_in = find_stand_in(call.arguments); !stand_in.empty()) {
    return refuse(session, call,
                  fmt::format("its arguments hold a secret, or the stand-in {} for one. A tool "
                              "would get the stand-in and not the value, so make the call without "
                              "it. A tool that needs a secret has it in its environment. To change "
                              "a file that holds one, edit only the text around it.",
                              brief(stand_in, 100)));
  }
  if (const Refusal refusal = check_arguments(tool, call.arguments)) {
    // The model may have guessed at a tool that it has not searched for.
    const bool is_unseen =
        call.origin == Origin::model && is_deferred(session.config.agent, tool.name);
    return refuse(session, call, *refusal + (is_unseen ? "\n" + definition_line(tool) : ""));
  }
  Ruling ruling = rule_on(session, call, tool, ledger);
  if (ruling.kind == Ruling::Kind::confirmed) {
    return refuse(session, call,
                  "a person confirmed that your earlier call, whose outcome was unknown, did "
                  "happen. Make this call again only if it is for something else.");
  }
  if (ruling.kind == Ruling::Kind::reuse) {
    // A call ahead of it may yet change what the ledger says.
    return may_start ? reuse(session, call, std::move(ruling.earlier)) : Decision();
  }
  if (std::optional<ApprovalAsked> asked = hold_on(call, tool, ruling)) {
    asked->limit = tool.approval_deadline;
    return is_asked_already(call, *asked) ? Decision() : Decision{{*asked}};
  }
  return may_start ? begin(session, call, tool, std::move(ruling)) : Decision();
}

// Other steps go on while one waits for its server's question, but none that might repeat it, as a
// subagent might.
bool follows_half_done(const Session& session, const Call& call) {
  const bool is_subagent = find_subagent(session.config.agent, call.tool) != nullptr;
  return !is_half_done(call) && std::ranges::any_of(session.calls.open, [&](const Call& other) {
    return (is_subagent || other.tool == call.tool) && other.effect == Effect::once &&
           is_half_done(other);
  });
}

// Two edits of one file must not overlap, and gain nothing by it.
bool is_file_tool(const Tool* tool) { return is_built_in(tool) && tool->name != "shell"; }

// `ahead` has the calls that run, and then those that are to start before this one. Calls without
// an effect run side by side, and so do siblings.
bool has_its_turn(const Session& session, const Call& call, const std::vector<const Call*>& ahead) {
  const bool alone = runs_alone(session, call);
  std::ptrdiff_t beside = 0;
  for (const Call* other : ahead) {
    if (!are_siblings(call, *other) && (alone || runs_alone(session, *other) ||
                                        (is_running(*other) && ++beside >= max_parallel_calls))) {
      return false;
    }
  }
  const Tool* tool = find_tool(session.config.agent, call.tool);
  return !alone || std::ranges::none_of(ahead, [&](const Call* sibling) {
    return tool == nullptr || is_file_tool(tool) || may_repeat(session, call, *tool, *sibling);
  });
}

// A doubt can arise or be settled, in this session or another, while a call waits for approval.
bool may_have_news(const Session& session, const Call& call) {
  return awaits_person(call) && !awaits_answer(call) && !awaits_login(call) &&
         !is_failed_undo(call) && (call.hold == Hold::in_doubt || !session.calls.in_doubt.empty());
}

}  // namespace

bool is_running(const Call& call) {
  return call.state == CallState::running || call.state == CallState::investigating ||
         call.state == CallState::checking;
}

// An interrupted call is checked before another of its tool, whose caller can carry that out.
bool lacks_program(const Session& session, const Call& call) {
  if (!call.is_unasked || is_wait(session, call)) {
    return false;
  }
  if (call.state == CallState::interrupted) {
    return find_subagent(session.config.agent, call.tool) != nullptr ||
           std::ranges::all_of(session.calls.open, [&](const Call& other) {
             return other.tool != call.tool || other.is_unasked;
           });
  }
  return call.veto == Veto::none && !call.settled_result;
}

Decision advance_calls(const Session& session, const Ledger& ledger, Consider which) {
  // First of all, since any other call might repeat it or race its check.
  const auto can_be_checked = [&](const Call& call) {
    return call.state == CallState::interrupted && !lacks_program(session, call);
  };
  if (const auto call = std::ranges::find_if(session.calls.open, can_be_checked);
      call != session.calls.open.end()) {
    return {{InvestigationBegan{call->id}}, {InvestigateCall{call->id}}};
  }
  std::vector<const Call*> ahead;
  for (const Call& call : session.calls.open) {
    if (is_running(call)) {
      ahead.push_back(&call);
    }
  }
  for (const Call& call : session.calls.open) {
    if (is_running(call) || lacks_program(session, call)) {
      continue;
    }
    const bool gives_way = runs_alone(session, call) && follows_half_done(session, call);
    if (which == Consider::proposed ? call.state == CallState::proposed
                                    : may_have_news(session, call)) {
      const bool may_start = !gives_way && has_its_turn(session, call, ahead);
      if (Decision next = advance_unstarted(session, ledger, call, may_start); !is_empty(next)) {
        return next;
      }
    }
    // A reply's calls are in the order that the model meant. Ready steps have none among them.
    if ((call.state != CallState::waiting && !gives_way) || call.origin == Origin::model) {
      ahead.push_back(&call);
    }
  }
  return {};
}

std::optional<CallWithdrawn> withdrawal(const Session& session, const Ledger& ledger,
                                        const Call& call) {
  const Tool& tool = *find_tool(session.config.agent, call.tool);
  const bool is_clear =
      tool.effect != Effect::once || rule_on(session, call, tool, ledger).kind == Ruling::Kind::run;
  return is_clear ? std::nullopt : std::optional(CallWithdrawn{call.id});
}

CheckEnded event_after(const CheckEarlierCall& check, Finding finding) {
  CheckEnded ended{check.call, check.earlier.id, CheckVerdict::cannot_tell,
                   std::move(finding.output)};
  if (finding.verdict == Finding::Verdict::happened) {
    ended.verdict = CheckVerdict::happened;
  } else if (finding.verdict == Finding::Verdict::not_happened) {
    ended.verdict = CheckVerdict::not_happened;
  }
  return ended;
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
  if (call.origin == Origin::step && outcome == Outcome::succeeded && !call.undoes) {
    const Step& step = *find_step(session.work.plan, call.step);
    events = has_list(step) ? std::vector<Event>() : completion(step, output);
  }
  const std::size_t shown = call.origin == Origin::model
                                ? shown_bytes(session, output, session.conversation.calls_in_reply)
                                : 0;
  events.insert(events.begin(),
                CallFinished{call.id, outcome, std::move(output), shown, call.step});
  return events;
}

std::vector<Event> events_after(const Session& session, const Call& call, ToolResult result) {
  using enum ToolResult::Ending;
  if (result.ending == paused || result.ending == at_limit || result.ending == stalled) {
    return {CallPaused{call.id, result.ending == stalled, result.ending == at_limit,
                       std::move(result.output), std::move(result.waits)}};
  }
  if (result.ending == asked) {
    return {Elicited{call.id, std::move(result.question)}};
  }
  if (result.ending == needs_login) {
    const std::string& server = find_tool(session.config.agent, call.tool)->server;
    return {CallWithdrawn{call.id},
            ApprovalAsked{.call = call.id,
                          .hold = Hold::login,
                          .gated = call.gated,
                          .detail = with_login_advice(session, server, result.output)}};
  }
  // An attempt that never began says nothing about the one before it. Nor does one that a server
  // turns down, as it may do just because that one is at work, or has worked.
  const Tool* tool = find_tool(session.config.agent, call.tool);
  const bool is_remote =
      tool != nullptr && (tool->kind == ToolKind::http || tool->kind == ToolKind::mcp);
  const bool tells_nothing = result.ending == unsent || (result.ending == failed && is_remote);
  if (effect_of(session, call) != Effect::none &&
      (result.ending == lost || (tells_nothing && call.may_have_happened))) {
    return {CallLost{call.id, std::move(result.output)}};
  }
  // A failure is never undone, so the check has to say that there is nothing to undo.
  if (result.ending == failed && call.state == CallState::running && call.effect != Effect::none &&
      tool != nullptr && has_check(*tool) && has_undo(session, call)) {
    return {CallLost{call.id, std::move(result.output), true}};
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
  if (call.has_failed) {
    return finding.verdict == not_happened
               ? finish(session, call, Outcome::failed, call.lost_output)
               : finish_unknown(session, call, finding.output);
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
