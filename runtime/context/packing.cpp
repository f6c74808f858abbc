#include "runtime/context/packing.hpp"

#include <algorithm>
#include <utility>

#include "runtime/context/summary.hpp"
#include "runtime/context/work_context.hpp"
#include "support/tokens.hpp"

namespace perdure {

std::size_t pin_tokens(const Session& session) {
  return counted_notes(session, estimate_tokens(describe_pins(session.work.pins)));
}

Packing packing_of(const Session& session, bool unanswered_may_go) {
  Packing p{.session = session,
            .settings = context_settings(session),
            .tally = tally_of(session, unanswered_may_go)};
  p.budget = budget_of(session, p.settings);

  const std::size_t shared =
      less(p.budget.target, p.tally.role + pin_tokens(session) + p.tally.task);
  p.shares.free = less(shared, p.tally.input + p.tally.lasting);
  p.shares.knowledge = p.shares.free * 2 / 5;
  p.shares.history = shared * 3 / 5;

  p.selection = select({session, p.settings, p.tally, p.shares.history});
  return p;
}

std::size_t released_turns(const Packing& p) {
  const bool unread = p.session.conversation.last_reply > p.session.conversation.last_user_message;
  return less(p.tally.turns.size(), std::max<std::size_t>(p.selection.verbatim, unread ? 1 : 0));
}

std::size_t summarized_turns(const Packing& p) {
  return std::ranges::count_if(p.tally.turns, [&](const Turn& turn) {
    return turn.span.last <= p.session.context.synopsis.covers;
  });
}

bool uses_summaries(const Packing& p) {
  return p.selection.remnant == Remnant::summary &&
         writes_summaries(p.session.config.agent, p.settings);
}

bool summarizes_first(const Packing& p) { return uses_summaries(p) && p.selection.extracted == 0; }

SummaryBegan begin_summary(const Session& session, const Turn& last, std::string reason) {
  const Seq first =
      std::max(session.context.synopsis.covers, session.conversation.first_user_message) + 1;
  return {{first, last.span.last}, last.number, std::move(reason)};
}

}  // namespace perdure
