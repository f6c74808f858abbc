#include "runtime/loop/reasons.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "state/items.hpp"
#include "support/text.hpp"
#include "tools/schema/form.hpp"

namespace perdure {
namespace {

std::string describe_limit(const Session& session) {
  const Limits& limits = session.config.agent.limits;
  switch (session.lifecycle.run_state.limit) {
    case Limit::repeats:
      return fmt::format("the model repeated a call {} times with the same result",
                         session.usage.counters.repeats);
    case Limit::tokens:
      return fmt::format("it reached the limit of {} tokens", limits.tokens);
    case Limit::cost:
      return fmt::format("it reached the limit of {} in cost", format_money(limits.cost));
    case Limit::time:
      return "it reached the limit of " + format_duration(limits.time);
    default:
      return fmt::format("it reached the limit of {} turns", limits.turns);
  }
}

// Items count from 1 here.
std::string name_item(const Step* step, const std::string& id, std::size_t item) {
  return step != nullptr && has_list(*step) ? fmt::format("item {} of step '{}'", item + 1, id)
                                            : fmt::format("step '{}'", id);
}

std::string describe_doubts(const Session& session) {
  std::vector<std::string> reasons;
  for (const Step& step : session.work.plan.steps) {
    for (const Setback& setback : step.progress.setbacks) {
      if (setback.is_stuck) {
        reasons.push_back(fmt::format("{} failed{}: {}", name_item(&step, step.id, setback.item),
                                      setback.call.empty() ? "" : " in call " + setback.call,
                                      setback.failure));
      }
    }
  }
  for (const Call& call : session.calls.in_doubt) {
    reasons.push_back(
        call.origin == Origin::step
            ? fmt::format("the outcome of {}{} is unknown", call.undoes ? "the undo of " : "",
                          name_item(find_step(session.work.plan, call.step), call.step, call.item))
            : fmt::format("the outcome of call {} of {} is unknown", call.id, call.tool));
  }
  if (constexpr std::size_t most = 10; reasons.size() > most) {
    reasons[most] = fmt::format("and {} more", reasons.size() - most);
    reasons.resize(most + 1);
  }
  return join(reasons, "\n");
}

std::string describe_rollback(const Session& session) {
  std::size_t undone = 0;
  for (const Step& step : session.work.plan.steps) {
    undone += step.progress.tally.undone;
  }
  const std::string failures = describe_doubts(session);
  return fmt::format("{}{}{} call{} undone", failures, failures.empty() ? "" : "\n", undone,
                     undone == 1 ? " was" : "s were");
}

std::string describe_undo(const Call& call) {
  return fmt::format(
      "the undo of step '{}' failed: {}\n{} it with other arguments, or deny it to leave that done",
      call.step, call.detail, call.gated ? "Approve" : "Resume to try it again, approve");
}

std::string describe_question(const Call& call) {
  const Elicitation& asked = call.elicitations.back();
  std::string text = fmt::format("The MCP server {} asks: {}", asked.server,
                                 describe_form(parse_json(asked.request).value_or(Json())));
  if (!asked.complaint.empty()) {
    text += "\nThe last answer did not fit: " + asked.complaint;
  }
  return text;
}

std::string describe_approval(const Session& session) {
  if (const auto undo = std::ranges::find_if(session.calls.open, is_failed_undo);
      undo != session.calls.open.end()) {
    return describe_undo(*undo);
  }
  const auto call = std::ranges::find_if(session.calls.open, awaits_login);
  return call == session.calls.open.end() ? "a call needs approval" : call->detail;
}

// A step that is stuck is told of too, so that a long sleep hides nothing.
std::string describe_waits(const Session& session) {
  const std::vector<std::string> names = awaited_events(session);
  const std::optional<Milliseconds> wake_at = wake_time(session);
  std::string text = "it sleeps";
  if (!names.empty()) {
    text = fmt::format("it waits for the event{} '{}'", names.size() > 1 ? "s" : "",
                       brief(join(names, "', '"), 400));
  }
  if (wake_at) {
    text += (names.empty() ? " until " : ", and has a timer for ") + format_time(*wake_at);
  }
  const std::string doubts = describe_doubts(session);
  return doubts.empty() ? text : text + '\n' + doubts;
}

std::string describe(Hold hold, const std::string& tool, const std::string& earlier) {
  switch (hold) {
    case Hold::untrusted:
      return "it needs fresh approval";
    case Hold::copied:
      return "it was open when this copy was made, so the source may run it too";
    case Hold::in_doubt:
      return fmt::format("it may repeat {}, whose outcome is unknown",
                         earlier.empty() ? "a call" : "call " + earlier);
    case Hold::repeat:
      return fmt::format("it would repeat call {}, which did happen", earlier);
    case Hold::same_key:
      return fmt::format("call {} did happen, with the same key and other arguments", earlier);
    case Hold::other_branch:
      return "it may repeat a call that was made on another branch of this session";
    case Hold::unverified:
      return fmt::format(
          "it may repeat call {}, which failed, but its check cannot tell whether it acted first",
          earlier);
    case Hold::namesake:
      return fmt::format(
          "it may repeat call {}, which another agent made with its own tool of that name",
          earlier);
    case Hold::renamed:
      return fmt::format(
          "it may repeat call {}, whose tool has left the agent and may be this one, renamed",
          earlier);
    case Hold::answer:
      return "it needs an answer";
    case Hold::time:
      return "it waits for a time";
    case Hold::event:
      return "it waits for an event";
    case Hold::undo:
      return "it is an undo that has failed";
    case Hold::login:
      return "its server needs a login";
    default:
      return tool + " needs approval";
  }
}

}  // namespace

std::string describe_stop(const Session& session) {
  const Stopped& stop = session.lifecycle.run_state;
  if (stop.decided && std::ranges::none_of(session.calls.open, awaits_person)) {
    return "a person has decided, and it can be resumed";
  }
  if (has_awaited_signal(session)) {
    return "its event has come, and it can be resumed";
  }
  switch (stop.cause) {
    case StopCause::not_started:
      return session.provenance.parent.empty() ? "its transcript ends before an answer"
                                               : "it is a fork that has not run yet";
    case StopCause::released:
      return "its process was asked to stop";
    case StopCause::approval:
      return describe_approval(session);
    case StopCause::answer:
      return "a call needs an answer";
    case StopCause::in_doubt:
    case StopCause::steps_stuck:
      return describe_doubts(session);
    case StopCause::undone:
      return describe_rollback(session);
    case StopCause::steps_open:
      return "the model stopped with steps still open: " +
             brief(join(open_step_ids(session.work.plan), ", "), 400);
    case StopCause::program:
      return "its program has paused";
    case StopCause::limit:
      return describe_limit(session);
    case StopCause::time:
    case StopCause::event:
      return describe_waits(session);
    case StopCause::outage:
      return fmt::format("it asks its model again at {}, after this failure: {}",
                         format_time(session.lifecycle.wake_at), stop.reason);
    default:
      return describe_failure(stop);
  }
}

std::string describe_failure(const Stopped& stop) {
  switch (stop.cause) {
    case StopCause::subagent:
      return "subagent " + stop.reason;
    case StopCause::undone:
      return "a step failed, and the session undid what it had done";
    case StopCause::refused:
      return "the model or its content filter refused to answer" +
             (stop.reason.empty() ? "" : ": " + stop.reason);
    case StopCause::bad_answer:
      return "the model's answer does not follow the schema: " + stop.reason;
    case StopCause::cut_off:
      return "the model's replies keep being cut off; raise [model] max_output_tokens";
    case StopCause::empty_replies:
      return fmt::format("the model gave {} empty replies in a row", max_unusable_replies);
    default:
      return stop.reason;
  }
}

std::string describe_hold(const Call& call) {
  if (call.state == CallState::in_doubt) {
    return "its outcome is unknown" + (call.detail.empty() ? "" : ": " + call.detail);
  }
  if (is_failed_undo(call)) {
    return describe_undo(call);
  }
  if (is_elicited(call)) {
    return describe_question(call);
  }
  if (awaits_login(call) || awaits_subagent(call)) {
    return call.detail;
  }
  if (awaits_event(call)) {
    return fmt::format("it waits for the event '{}'", call.detail);
  }
  if (awaits_time(call)) {
    return (call.delay > 0 ? "it starts at " : "it sleeps until ") + format_time(call.due_at);
  }
  if (call.hold == Hold::approval && !call.review.value_or("").empty()) {
    return fmt::format("{} needs approval: {}", call.tool, *call.review);
  }
  return describe(call.hold, call.tool, call.precedents.empty() ? "" : call.precedents.back().call);
}

std::string describe_hold(const ApprovalAsked& asked) {
  return describe(asked.hold, "a call", asked.precedents.empty() ? "" : asked.precedents.back());
}

}  // namespace perdure
