#include "runtime/loop/decide.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/context/wording.hpp"
#include "runtime/context/work_context.hpp"
#include "runtime/loop/answer.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/loop/steps.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int max_reminders = 3;
constexpr int max_unusable_replies = 3;

Decision stop(Status status, std::string reason = {}, Limit limit = Limit::none) {
  return {{Stopped{status, std::move(reason), limit}}};
}

Decision tell(const std::string& text, std::string settles = {}) {
  return {{MessageAdded{Speaker::runtime, "[Runtime] " + text, std::move(settles)}}};
}

Decision report(const Settlement& settlement) {
  const auto& [subject, verdict] = settlement;
  return tell(
      fmt::format("A person looked into the call {} {}, whose outcome was unknown. {}{}",
                  subject.tool, brief(subject.arguments, 1000),
                  verdict.happened ? "It did happen; do not repeat it." : "It did not happen.",
                  verdict.result.empty() ? "" : " Its result: " + verdict.result),
      subject.call);
}

// Another of the agent's models may have a larger window.
Decision give_up_on_model(const Session& session, std::string reason) {
  return {
      events_after(session, ModelFailure{ModelFailure::Kind::exhausted, std::move(reason)}, {})};
}

Decision prepare_and_ask(const Session& session) {
  if (!session.gauge.probed && session.agent.model->provider != Provider::replay) {
    return {{}, {FindWindow()}};
  }
  if (std::optional<Withheld> withheld = due_to_withhold(session)) {
    return {{std::move(*withheld)}};
  }
  Preparation next = prepare_request(session);
  if (auto* account = std::get_if<Account>(&next)) {
    const Role& role = session.agent.role;
    return {{ModelAsked{.role_version = role.version,
                        .role_hash = digest(role.text),
                        .account = std::move(*account)}}};
  }
  if (auto* event = std::get_if<Event>(&next)) {
    if (auto* misfit = std::get_if<Stopped>(event)) {
      return give_up_on_model(session, std::move(misfit->reason));
    }
    const auto* began = std::get_if<SummaryBegan>(event);
    return began != nullptr ? Decision{{*began}, {*began}} : Decision{{std::move(*event)}};
  }
  if (auto* count = std::get_if<CountTokens>(&next)) {
    return {{}, {std::move(*count)}};
  }
  if (auto* consult = std::get_if<Consult>(&next)) {
    return {{}, {std::move(*consult)}};
  }
  auto* retrieve = std::get_if<Retrieve>(&next);
  return retrieve != nullptr ? Decision{{}, {std::move(*retrieve)}} : Decision();
}

// The rules in a user's message are pinned as it is delivered.
Decision deliver(const Session& session, const MessageAdded& message) {
  Decision decision{{message}};
  std::ranges::move(automatic_pins(session, message), std::back_inserter(decision.events));
  return decision;
}

Decision finish_or_repair(const Session& session) {
  const Refusal flaw = check_answer(session);
  if (!flaw && !session.noting.unnoted.empty() && !session.agent.memory.writes.empty()) {
    Concluded concluded{written_scope(session), session.noting.unnoted};
    concluded.refs.push_back(session.last_reply);
    return {{std::move(concluded)}};
  }
  if (!flaw) {
    return stop(Status::done);
  }
  if (session.counters.answers > session.agent.answer.repairs) {
    return stop(Status::failed, "the model's answer does not follow the schema: " + *flaw);
  }
  return tell("Your answer does not follow the schema: " + *flaw +
              ". Give it again, as JSON alone.");
}

// Nothing is cut short: a budget is looked at before a request or a step begins.
std::optional<Stopped> spent_budget(const Session& session) {
  const Counters& spent = session.counters;
  const Limits& limits = session.agent.limits;
  const auto reached = [](const std::string& amount, Limit limit) {
    return Stopped{Status::waiting, "it reached the limit of " + amount, limit};
  };
  if (limits.tokens > 0 && spent.tokens >= limits.tokens) {
    return reached(fmt::format("{} tokens", limits.tokens), Limit::tokens);
  }
  if (limits.cost > 0 && spent.cost >= limits.cost) {
    return reached(format_money(limits.cost) + " in cost", Limit::cost);
  }
  if (limits.time > 0 && spent.time >= limits.time) {
    return reached(format_duration(limits.time), Limit::time);
  }
  return std::nullopt;
}

// No call can move, and none is running.
Decision stop_for_calls(const Session& session) {
  const auto at = [&](Stage stage) {
    return std::ranges::find(session.calls, stage, &Call::stage);
  };
  for (const Stage stage : {Stage::stalled, Stage::paused}) {
    if (const auto call = at(stage); call != session.calls.end()) {
      return stop(stage == Stage::stalled ? Status::failed : Status::waiting,
                  fmt::format("subagent {}: {}", call->tool, call->reason),
                  call->at_limit ? Limit::subagent : Limit::none);
    }
  }
  return stop(Status::waiting, is_question(session, *at(Stage::waiting)) ? "a call needs an answer"
                                                                         : "a call needs approval");
}

Decision after_answer(const Session& session) {
  const std::string open = join(open_step_ids(session.plan), ", ");
  if (open.empty()) {
    return finish_or_repair(session);
  }
  if (session.counters.reminders > max_reminders) {
    return stop(Status::waiting, "the model stopped with steps still open: " + brief(open, 400));
  }
  return tell(
      fmt::format("These steps are still open: {}. Carry on, and call complete_step for "
                  "each when it is done.",
                  brief(open, 2000)));
}

Decision ask_within_limits(const Session& session) {
  const Counters& count = session.counters;
  const Limits& limits = session.agent.limits;
  if (count.turns >= limits.turns) {
    return stop(Status::waiting, fmt::format("it reached the limit of {} turns", limits.turns),
                Limit::turns);
  }
  if (std::optional<Stopped> spent = spent_budget(session)) {
    return {{std::move(*spent)}};
  }
  if (count.repeats >= limits.repeats) {
    return stop(
        Status::waiting,
        fmt::format("the model repeated a call {} times with the same result", count.repeats),
        Limit::repeats);
  }
  if (session.phase == Phase::calling && count.repeats == std::max(2, limits.repeats - 2)) {
    return tell(
        fmt::format("You have repeated the same call {} times with the same result. Try "
                    "something else, or the run will be paused.",
                    count.repeats));
  }
  if (session.gauge.overflows > 1) {
    const Account& last = session.account;
    return give_up_on_model(
        session,
        fmt::format("the provider refused the request as too large, and again after a fold to {} "
                    "tokens: {} of role and tools, {} of knowledge, {} of history. Set [model] "
                    "context_window, or shorten what is largest",
                    last.role + last.knowledge + last.history, last.role, last.knowledge,
                    last.history));
  }
  return prepare_and_ask(session);
}

// A pin that came in mid-session was announced in a message, which has to go when the pin does.
std::optional<Excluded> withdrawn_announcement(const Session& session) {
  for (const Message& message : session.window.messages) {
    const auto* added = std::get_if<MessageAdded>(&message.body);
    const auto is_announced = [&](const Pinned& pin) {
      return describe_pins({pin}) == added->text;
    };
    if (added != nullptr && added->speaker == Speaker::runtime &&
        added->text.starts_with("<pinned>") && std::ranges::none_of(session.pins, is_announced)) {
      return Excluded{message.seq};
    }
  }
  return std::nullopt;
}

// Between turns, with no call open and no step ready to run by itself.
Decision converse(const Session& session) {
  if (session.prunable) {
    return {{prune(session)}};
  }
  if (const std::optional<Excluded> stale = withdrawn_announcement(session)) {
    return {{*stale}};
  }
  if (!session.settlements.empty()) {
    return report(session.settlements.front());
  }
  if (!session.queue.empty()) {
    return deliver(session, session.queue.front());
  }
  if (session.phase == Phase::answered) {
    return after_answer(session);
  }
  if (session.phase == Phase::refused) {
    return stop(Status::failed, "the model or its content filter refused to answer");
  }
  if (session.counters.unusable_replies >= max_unusable_replies) {
    return stop(
        Status::failed,
        session.phase == Phase::cut_off
            ? "the model's replies keep being cut off; raise [model] max_output_tokens"
            : fmt::format("the model gave {} empty replies in a row", max_unusable_replies));
  }
  if (session.phase == Phase::cut_off) {
    return tell("Your reply was cut off at the output limit. Give it again, more briefly.");
  }
  if (session.phase == Phase::empty && session.counters.unusable_replies <= 1) {
    return tell("Your last reply held no answer and no call. Carry on with the task.");
  }
  return ask_within_limits(session);
}

Decision next_move(const Session& session) {
  if (session.standing.status != Status::running || session.phase == Phase::asking) {
    return {};
  }
  if (Decision next = advance_calls(session); !next.events.empty()) {
    return next;
  }
  if (session.calls.empty()) {
    if (session.in_turn) {
      return {{TurnEnded{}}};
    }
    if (std::vector<Action> listings = listings_due(session); !listings.empty()) {
      return {{}, std::move(listings)};
    }
  }
  Decision step = session.in_turn ? Decision() : advance_steps(session);
  const std::optional<Stopped> spent = step.events.empty() ? std::nullopt : spent_budget(session);
  if (!step.events.empty() && !spent) {
    return step;
  }
  if (std::ranges::any_of(session.calls, is_running)) {
    return {};
  }
  if (!session.calls.empty()) {
    return stop_for_calls(session);
  }
  if (spent) {
    return {{*spent}};
  }
  if (const Refusal stuck = stuck_steps(session)) {
    return stop(Status::waiting, *stuck);
  }
  return session.agent.model ? converse(session) : stop(Status::done);
}

}  // namespace

Decision decide(const Session& session, RequestWriter& writer) {
  Decision next = next_move(session);
  if (next.events.empty()) {
    return next;
  }
  if (auto* asked = std::get_if<ModelAsked>(&next.events.front())) {
    WrittenRequest request = writer.write(build_prompt(session));
    asked->request_hash = std::move(request.hash);
    next.actions.emplace_back(ModelRequest{session.turn + 1, std::move(request.body)});
  }
  // Stopping would throw away the summary that is being written, to be paid for again later.
  const bool stops = std::holds_alternative<Stopped>(next.events.front());
  return stops && session.summarizing ? Decision() : std::move(next);
}

}  // namespace perdure
