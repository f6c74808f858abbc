#include "runtime/loop/waits.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/loop/calls.hpp"
#include "state/definition/waits.hpp"
#include "support/duration.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Decision fail(const Session& session, const Call& call, const std::string& why) {
  return {finish(session, call, Outcome::failed, "Error: " + why)};
}

// A model has no clock. The time also keeps a round of polling from counting as a repeated turn.
std::string time_for_model(const Session& session, const Call& call) {
  return call.origin == Origin::model ? fmt::format("It is now {}.", format_time(session.updated))
                                      : "";
}

Refusal check_model_limits(const Session& session, Milliseconds length) {
  const Limits& limits = session.config.agent.limits;
  if (length > limits.wait) {
    return fmt::format("you may wait for at most {} at a time.", format_duration(limits.wait));
  }
  if (session.usage.counters.waits >= limits.waits) {
    return fmt::format("you have waited {} times, which is the limit. Go on without waiting.",
                       limits.waits);
  }
  return {};
}

Decision begin_wait(const Session& session, const Call& call, const Json& arguments) {
  const bool is_sleep = call.tool == sleep_tool;
  const bool is_limited = is_sleep || !arguments["seconds"].is_null();
  std::optional<Milliseconds> length = duration_in(arguments["seconds"]);
  if (is_limited && !length) {
    return fail(session, call,
                fmt::format("the time to wait is {}, but must be {}",
                            brief(serialize(arguments["seconds"]), 100), duration_form));
  }
  const std::string name = arguments["name"].is_null() ? "" : as_text(arguments["name"]);
  if (const Refusal refusal = is_sleep ? Refusal() : check_event_name(name)) {
    return fail(session, call, *refusal);
  }
  if (call.origin == Origin::model) {
    length = length.value_or(session.config.agent.limits.wait);
    if (const Refusal refusal = check_model_limits(session, *length)) {
      return fail(session, call, *refusal);
    }
  }
  return {{ApprovalAsked{.call = call.id,
                         .hold = is_sleep ? Hold::time : Hold::event,
                         .detail = is_sleep ? "" : name,
                         .limit = length ? std::max<Milliseconds>(*length, 1) : 0}}};
}

}  // namespace

Decision advance_wait(const Session& session, const Call& call, bool may_start) {
  const Json arguments = parse_json(call.arguments).value_or(Json());
  if (call.veto == Veto::none) {
    // Only a reply's calls have an order.
    return may_start || call.origin != Origin::model ? begin_wait(session, call, arguments)
                                                     : Decision();
  }
  const std::string now = time_for_model(session, call);
  if (call.tool == event_tool) {
    return fail(session, call,
                std::string(trim(fmt::format("the event '{}' did not come before the deadline. {}",
                                             as_text(arguments["name"]), now))));
  }
  return call.veto == Veto::overdue ? fail(session, call, describe_expiry(call))
                                    : Decision{finish(session, call, Outcome::succeeded, now)};
}

Decision end_wait_for_message(const Session& session) {
  const auto is_users = [](const QueuedItem& item) {
    return item.notice == Notice::none && item.message.speaker == Speaker::user;
  };
  if (std::ranges::none_of(session.conversation.queue, is_users)) {
    return {};
  }
  for (const Call& call : session.calls.open) {
    if (call.origin == Origin::model && (awaits_time(call) || awaits_event(call))) {
      return fail(session, call,
                  "the wait was cut short, as the user has sent a message. " +
                      time_for_model(session, call));
    }
  }
  return {};
}

std::optional<Event> timer_event(const Call& call, Milliseconds now) {
  const std::optional<Milliseconds> due = due_time(call);
  if (!due || *due > now) {
    return std::nullopt;
  }
  if (call.state != CallState::waiting || *due != call.due_at) {
    return TimeUp{call.id, true};
  }
  return awaits_subagent(call) ? Event(Woken{call.id}) : Event(TimeUp{call.id});
}

std::string describe_expiry(const Call& call) {
  if (call.veto == Veto::overdue) {
    return "its deadline passed.";
  }
  return call.hold == Hold::answer ? "nobody answered before the deadline."
                                   : "it was denied, as nobody approved it before the deadline.";
}

SubagentWaits waits_of(const Session& child) {
  const Status status = status_of(child);
  if (status != Status::sleeping && status != Status::waiting) {
    return {};
  }
  return {status == Status::sleeping, wake_time(child).value_or(0), awaited_events(child)};
}

}  // namespace perdure
