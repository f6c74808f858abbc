#include "runtime/context/fold_to_fit.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "runtime/context/folds.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// A fold of the oldest turns that is being considered.
struct Trial {
  std::size_t count = 0;
  Folded folded;
  std::size_t tokens = 0;  // Of the request after it.
};

std::string reason_to_fit(const Session& session) {
  return session.context.accounting.overflows > 0 ? "the provider refused the request as too large"
                                                  : "the request would not fit";
}

Trial try_folding(const Packing& p, std::size_t count) {
  Folded folded = gather(p, count, reason_to_fit(p.session));
  const Gathered& gathered = folded.gathered.value();
  // As one text, like the tally. If the two rounded differently, a fold that changes nothing could
  // seem to help, again and again.
  std::vector<Insert> lasting;
  std::ranges::copy_if(p.session.context.window.inserts, std::back_inserter(lasting),
                       &Insert::lasting);
  const std::string notes = notes_text(gathered, lasting);
  const std::size_t tokens = p.tally.role + p.tally.task + p.tally.input +
                             counted_notes(p.session, estimate_tokens(notes)) +
                             tokens_in(std::span(p.tally.turns).subspan(count));
  return {count, std::move(folded), tokens};
}

// Excerpts can count for more than they were estimated at. A gathering would remove them too, but
// would have them fetched again, without end.
std::optional<Folded> drop_unsent_excerpts(const Session& session) {
  for (const Insert& insert : session.context.window.inserts) {
    if (insert.source > session.conversation.last_reply && insert.retrieved) {
      return Folded{.reason = "the retrieved turns would not fit", .stand_in = StandIn{insert.at}};
    }
  }
  return std::nullopt;
}

// Long-term notes give way to the latest turn.
std::optional<Folded> drop_notes(const Packing& p, const Trial& trial) {
  const std::vector<Insert>& inserts = p.session.context.window.inserts;
  const auto notes = std::ranges::find_if(inserts, &Insert::lasting);
  const bool is_short =
      trial.tokens > p.budget.target ||
      (trial.count > 0 && trial.count == p.tally.turns.size() && released_turns(p) < trial.count);
  if (notes == inserts.end() || !is_short) {
    return std::nullopt;
  }
  return Folded{.reason = "the long-term notes would not fit", .stand_in = StandIn{notes->at}};
}

// How many turns have to go so that there is room to carry on, and not only room for this request.
std::size_t crowding_turns(const Packing& p) {
  const std::span<const Turn> turns = p.tally.turns;
  const std::size_t most_notes =
      p.settings.ledger_tokens + (4 * p.settings.summary_tokens) + p.tally.knowledge;
  const std::size_t room = (p.shares.free - std::min(most_notes, p.shares.knowledge)) * 2 / 3;
  std::size_t count = released_turns(p);
  std::size_t kept = tokens_in(turns.subspan(count));
  for (; count + 1 < turns.size() && kept > room; ++count) {
    kept -= turns[count].tokens;
  }
  return count;
}

// The fewest turns that are enough, or else all. The latest is worth going over the target for,
// unless the provider has just refused it.
Trial fold_enough(const Packing& p) {
  const std::size_t turns = p.tally.turns.size();
  const std::size_t for_latest =
      p.session.context.accounting.overflows > 0 ? p.budget.target : p.budget.limit;
  Trial trial = try_folding(p, crowding_turns(p));
  while (trial.count < turns &&
         trial.tokens > (trial.count + 1 < turns ? p.budget.target : for_latest)) {
    trial = try_folding(p, trial.count + 1);
  }
  return trial;
}

// The oldest `count` turns have to go, and the summary lacks some of them.
Preparation summarize_to_fit(const Packing& p, std::size_t count) {
  // What it has already may be enough for now, if that leaves knowledge its share.
  const std::size_t covered = summarized_turns(p);
  const std::size_t kept = tokens_in(std::span(p.tally.turns).subspan(covered));
  if (covered > 0 && kept + p.shares.knowledge <= p.shares.free) {
    if (Trial sooner = try_folding(p, covered); sooner.tokens <= p.budget.target) {
      return std::move(sooner.folded);
    }
  }
  if (p.session.context.summarizing) {
    return AwaitSummary();
  }
  return begin_summary(p.session, p.tally.turns[count - 1], reason_to_fit(p.session));
}

}  // namespace

std::optional<Preparation> fold_to_fit(const Packing& p) {
  if (std::optional<Folded> dropped = drop_unsent_excerpts(p.session)) {
    return std::move(*dropped);
  }
  Trial trial = fold_enough(p);
  if (std::optional<Folded> dropped = drop_notes(p, trial)) {
    return std::move(*dropped);
  }
  if (trial.count == 0 && trial.tokens >= total(p.tally) &&
      p.session.context.window.gather_due == Refresh::none) {
    return std::nullopt;
  }
  if (summarizes_first(p) && summarized_turns(p) < trial.count && trial.tokens <= p.budget.limit) {
    return summarize_to_fit(p, trial.count);
  }
  return std::move(trial.folded);
}

Stopped misfit(const Packing& p) {
  const std::size_t pins = pin_tokens(p.session);
  const std::array<std::pair<std::size_t, const char*>, 5> parts = {
      {{p.tally.role, "the role and the tools"},
       {p.tally.task, "the task"},
       {pins, "the pins"},
       {less(p.tally.knowledge, pins), "the work context"},
       {p.tally.input, "the latest message"}}};
  const auto& [size, part] = *std::ranges::max_element(parts, {}, [](auto x) { return x.first; });
  return {
      Status::failed, StopCause::none,
      fmt::format("the request does not fit: what must stay in it is {} tokens, and it may have {} "
                  "(the window is {}). The largest part is {}, with {} tokens. Shorten that, or "
                  "raise context_window or max_input_tokens",
                  total(p.tally) - tokens_in(p.tally.turns), p.budget.limit, p.budget.window, part,
                  size)};
}

}  // namespace perdure
