#include "runtime/loop/decide.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/context/prompt.hpp"
#include "runtime/context/tool_offer.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/items.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/loop/outages.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/loop/waits.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int max_reminders = 3;

Decision stop(Status status, StopCause cause = StopCause::none, std::string reason = {}) {
  return {{Stopped{status, cause, std::move(reason)}}};
}

Stopped at_limit(Limit limit) { return {Status::waiting, StopCause::limit, {}, limit}; }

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
      subject.id);
}

// Another of the agent's models may have a larger window.
Decision give_up_on_model(const Session& session, std::string reason) {
  return {
      events_after(session, ModelFailure{ModelFailure::Kind::exhausted, std::move(reason)}, {})};
}

Decision prepare_and_ask(const Session& session) {
  if (!session.context.accounting.probed &&
      session.config.agent.model->provider != Provider::replay) {
    return {{}, {FindWindow()}};
  }
  // The tools hold still for as long as a provider may have them cached, unless its refusal shows
  // that the window is smaller.
  if (session.context.window.broke == Break::role || session.context.accounting.overflows > 0) {
    ToolOffer offer = offer_for(session);
    if (const Refusal refusal = check_offer(session.config.agent, offer)) {
      return stop(Status::failed, StopCause::none, *refusal);
    }
    if (offer != session.config.agent.offer) {
      return {{ToolsOffered{std::move(offer)}}};
    }
  }
  if (std::optional<Withheld> withheld = due_to_withhold(session)) {
    return {{std::move(*withheld)}};
  }
  Preparation next = prepare_request(session);
  if (auto* account = std::get_if<Account>(&next)) {
    const Role& role = session.config.agent.role;
    return {{ModelAsked{.role_version = role.version,
                        .role_hash = digest(role.text),
                        .account = std::move(*account),
                        .version = request_version}}};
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

Decision deliver(const QueuedItem& item) {
  if (item.notice == Notice::pin_added) {
    return {{MessageAdded{Speaker::runtime, describe_pins({{item.subject}})}}};
  }
  if (item.notice == Notice::call_edited) {
    return tell(fmt::format("A person changed the arguments of your call {} {} to {}", item.subject,
                            brief(item.before, 200), brief(item.after, 4000)));
  }
  return {{item.message}};
}

Decision stop_with_answer(const Session& session) {
  const bool is_sure = std::ranges::all_of(session.calls.in_doubt, [&](const Call& call) {
    return is_built_in(find_tool(session.config.agent, call.tool));
  });
  return is_sure ? stop(Status::done) : stop(Status::waiting, StopCause::in_doubt);
}

Decision finish_or_repair(const Session& session) {
  const Refusal flaw = check_answer(session);
  if (!flaw && session.config.agent.reviews_answer && !session.conversation.review) {
    return {{}, {Review()}};
  }
  if (!flaw && !session.context.memory.unnoted.empty() &&
      !session.config.agent.memory.writes.empty()) {
    Concluded concluded{written_scope(session), session.context.memory.unnoted};
    concluded.refs.push_back(session.conversation.last_reply);
    return {{std::move(concluded)}};
  }
  if (!flaw) {
    return stop_with_answer(session);
  }
  if (session.usage.counters.answers > session.config.agent.answer.repairs) {
    return stop(Status::failed, StopCause::bad_answer, *flaw);
  }
  return tell("Your answer does not follow the schema: " + *flaw +
              ". Give it again, as JSON alone.");
}

// Nothing is cut short: a budget is looked at before a request or a step begins.
std::optional<Stopped> spent_budget(const Session& session) { return Attempts(session).stop(); }

Decision after_answer(const Session& session) {
  const std::string open = join(open_step_ids(session.work.plan), ", ");
  if (open.empty()) {
    return finish_or_repair(session);
  }
  if (session.usage.counters.reminders > max_reminders) {
    return stop(Status::waiting, StopCause::steps_open);
  }
  return tell(
      fmt::format("These steps are still open: {}. Carry on, and call complete_step for "
                  "each when it is done.",
                  brief(open, 2000)));
}

Decision ask_within_limits(const Session& session) {
  const Counters& count = session.usage.counters;
  const Limits& limits = session.config.agent.limits;
  if (count.turns >= limits.turns) {
    return {{at_limit(Limit::turns)}};
  }
  if (std::optional<Stopped> spent = spent_budget(session)) {
    return {{std::move(*spent)}};
  }
  if (count.repeats >= limits.repeats) {
    return {{at_limit(Limit::repeats)}};
  }
  if (session.conversation.phase == Phase::calling &&
      count.repeats == std::max(2, limits.repeats - 2)) {
    return tell(
        fmt::format("You have repeated the same call {} times with the same result. Try "
                    "something else, or the run will be paused.",
                    count.repeats));
  }
  if (session.context.accounting.overflows > 1) {
    const Account& last = session.context.account;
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
  for (const auto& [pin, ref] : session.conversation.announcements) {
    if (!is_pinned(session, pin) && !contains(session.context.window.folded, ref)) {
      return Excluded{ref};
    }
  }
  return std::nullopt;
}

// Between turns, with no call open and no step ready to run by itself.
Decision converse(const Session& session) {
  if (session.work.prunable) {
    return {{prune(session)}};
  }
  if (const std::optional<Excluded> stale = withdrawn_announcement(session)) {
    return {{*stale}};
  }
  if (!session.calls.settlements.empty()) {
    return report(session.calls.settlements.front());
  }
  if (!session.conversation.queue.empty()) {
    return deliver(session.conversation.queue.front());
  }
  if (session.conversation.phase == Phase::answered) {
    return after_answer(session);
  }
  if (session.conversation.phase == Phase::cut_off && caller_limits_output(session.config.agent)) {
    return stop_with_answer(session);  // The caller asked for no more than that.
  }
  if (session.conversation.phase == Phase::refused) {
    return stop(Status::failed, StopCause::refused, cause_of_refusal(session));
  }
  if (session.usage.counters.unusable_replies >= max_unusable_replies) {
    return stop(Status::failed, session.conversation.phase == Phase::cut_off
                                    ? StopCause::cut_off
                                    : StopCause::empty_replies);
  }
  if (session.conversation.phase == Phase::unclear) {
    // A small model follows the last sentence, and repeats itself if that is offered.
    return tell(
        "That call has not run, because other words came with it. If it was only an example, put "
        "it in a code block in your answer. To run it, write only the call, with no sentence "
        "before or after it.");
  }
  if (session.conversation.phase == Phase::cut_off) {
    return tell("Your reply was cut off at the output limit. Give it again, more briefly.");
  }
  if (session.conversation.phase == Phase::empty && session.usage.counters.unusable_replies <= 1) {
    return tell("Your last reply held no answer and no call. Carry on with the task.");
  }
  return ask_within_limits(session);
}

// No open call can move.
Decision next_step(const Session& session, const Ledger& ledger) {
  if (Decision next = session.conversation.in_turn ? Decision() : close_steps(session);
      !is_empty(next)) {
    return next;
  }
  Decision step = session.conversation.in_turn ? Decision() : advance_steps(session);
  const std::optional<Stopped> spent = step.events.empty() ? std::nullopt : spent_budget(session);
  if (!step.events.empty() && !spent) {
    return step;
  }
  if (std::ranges::any_of(session.calls.open, is_running)) {
    return {};
  }
  if (!session.calls.open.empty()) {
    Decision next = advance_calls(session, ledger, Consider::waiting);
    return is_empty(next) ? stop_for_calls(session) : std::move(next);
  }
  if (spent) {
    return {{*spent}};
  }
  if (is_rolled_back(session.work)) {
    return {{end_of_rollback(session)}};
  }
  if (has_stuck_steps(session)) {
    return stop(Status::waiting, StopCause::steps_stuck);
  }
  return session.config.agent.model ? converse(session) : stop(Status::done);
}

Decision next_move(const Session& session, const Ledger& ledger) {
  if (session.lifecycle.run_state.status != Status::running ||
      session.conversation.phase == Phase::asking) {
    return {};
  }
  if (session.work.turns_due > 0) {
    return {{TurnEnded{}}};
  }
  if (Decision next = advance_calls(session, ledger, Consider::proposed); !is_empty(next)) {
    return next;
  }
  if (session.config.agent.is_program) {
    return {};  // Its program makes the next call, or stops it.
  }
  if (Decision next = end_wait_for_message(session); !is_empty(next)) {
    return next;
  }
  if (session.calls.open.empty()) {
    if (session.conversation.in_turn) {
      return {{TurnEnded{}}};
    }
    if (std::vector<Action> listings = listings_due(session); !listings.empty()) {
      return {{}, std::move(listings)};
    }
  }
  return next_step(session, ledger);
}

}  // namespace

Decision stop_for_calls(const Session& session) {
  const std::vector<Call>& calls = session.calls.open;
  const auto first_with = [&](std::initializer_list<Hold> holds) {
    return std::ranges::find_if(calls, [&](const Call& call) {
      return call.state == CallState::waiting && std::ranges::count(holds, call.hold) > 0;
    });
  };
  const auto for_subagent = [](Status status, const Call& call) -> Decision {
    return {{Stopped{status, StopCause::subagent, call.tool + ": " + call.detail,
                     call.hold == Hold::subagent_at_limit ? Limit::subagent : Limit::none}}};
  };
  if (const auto call = first_with({Hold::subagent_failed}); call != calls.end()) {
    return for_subagent(Status::failed, *call);
  }
  if (const auto call = first_with({Hold::subagent, Hold::subagent_at_limit});
      call != calls.end()) {
    return for_subagent(Status::waiting, *call);
  }
  if (const auto call = std::ranges::find_if(calls, awaits_person); call != calls.end()) {
    return stop(Status::waiting, awaits_answer(*call) ? StopCause::answer : StopCause::approval);
  }
  if (std::ranges::any_of(calls, awaits_event)) {
    return stop(Status::waiting, StopCause::event);
  }
  const auto call = first_with({Hold::subagent_asleep});
  return call != calls.end() ? for_subagent(Status::sleeping, *call)
                             : stop(Status::sleeping, StopCause::time);
}

Decision decide(const Session& session, const Ledger& ledger, RequestWriter& writer) {
  Decision next = next_move(session, ledger);
  if (next.events.empty()) {
    return next;
  }
  if (auto* asked = std::get_if<ModelAsked>(&next.events.front())) {
    WrittenRequest request = writer.write(build_prompt(session));
    asked->request_hash = std::move(request.hash);
    const Account& size = asked->account;
    next.actions.emplace_back(ModelRequest{session.turn + 1, std::move(request.body),
                                           size.role + size.knowledge + size.history});
  }
  // Stopping would throw away the summary that is being written, to be paid for again later.
  const bool stops = std::holds_alternative<Stopped>(next.events.front());
  return stops && session.context.summarizing ? Decision() : std::move(next);
}

}  // namespace perdure
