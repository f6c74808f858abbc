#include "runtime/context/fold_by_choice.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "runtime/context/folds.hpp"
#include "runtime/context/summary.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t brief_turn_tokens = 450;
constexpr int usual_summary_batch = 5;  // Turns.

// Rent or buy. Released turns cost their cached price with every request; a fold costs the full
// price of all that follows it, once. Folding when the rent so far equals that price is never much
// worse than knowing when the run will end, and leaves short runs alone.
bool fold_pays(const Packing& p, std::size_t count) {
  const std::span<const Turn> turns = p.tally.turns;
  const std::size_t summary_tokens = p.settings.summary_tokens;
  std::size_t rent = 0;
  for (std::size_t i = 0; i < count; ++i) {
    rent += turns[i].tokens * (count - i);
  }
  const std::size_t freed = tokens_in(turns.first(count));
  // The ledger's start stays cached. A fold adds to it, and writes the extracts again.
  const std::size_t ledger = estimate_tokens(p.session.context.window.gathered.digest.ledger);
  const std::size_t notes =
      std::max(less(p.tally.knowledge, ledger / 2), summary_tokens) + (freed / 10);
  const std::size_t rewritten = notes + tokens_in(turns.subspan(count));
  // A summary's request reads the old one and instructions of that size, and output is dearer. If
  // the fold waits for it, reading these turns in brief is part of the price too.
  const std::size_t summary =
      (uses_summaries(p) ? (2 + output_price) * summary_tokens : 0) +
      (summarizes_first(p) ? std::min(freed, count * brief_turn_tokens) : 0);
  return freed > 2 * summary_tokens &&
         rent >= ((uncached_price - 1) * rewritten) + (uncached_price * summary);
}

// Why the oldest `count` turns should go now. Empty if they should not.
std::string reason_to_release(const Packing& p, std::size_t count) {
  const int every = p.settings.summary_every;
  if (count == 0) {
    return {};
  }
  if (p.selection.at_once) {
    return fmt::format("the mode keeps {} turns", p.selection.verbatim);
  }
  if (p.selection.remnant == Remnant::summary && every > 0) {
    return std::cmp_greater_equal(count, every)
               ? fmt::format("a summary is due every {} turns", every)
               : "";
  }
  if (uses_summaries(p) && !p.selection.summarize.empty()) {
    return p.selection.summarize;
  }
  return fold_pays(p, count) ? "it frees enough to pay for the broken cache" : "";
}

// Folds `count` turns if there is a reason to. A change to the pins or the agent is one in itself.
std::optional<Event> gather_if_due(const Packing& p, std::size_t count, const std::string& reason) {
  constexpr std::array reasons = {"", "the agent changed",
                                  "the message asks for other settings than the last",
                                  "an item was excluded", "a pin was removed"};
  const std::string due = reasons.at(static_cast<std::size_t>(p.session.context.window.gather_due));
  if (due.empty() && reason.empty()) {
    return std::nullopt;
  }
  return gather(p, count, due.empty() ? reason : due);
}

// A summary is not written again for less than a fifth of its size in new material.
bool is_worth_summarizing(const Packing& p, std::span<const Turn> turns) {
  const std::size_t size =
      estimate_tokens(describe_topics(p.session) + p.session.context.synopsis.recent);
  return p.settings.summary_every > 0 || tokens_in(turns) * 5 > size;
}

std::optional<Event> summarize_then_fold(const Packing& p) {
  const std::span<const Turn> released = std::span(p.tally.turns).first(released_turns(p));
  if (const std::size_t covered = std::min(released.size(), summarized_turns(p)); covered > 0) {
    return gather_if_due(p, covered, "a summary has them");
  }
  const std::string reason = reason_to_release(p, released.size());
  if (!reason.empty() && !p.session.context.summarizing && is_worth_summarizing(p, released)) {
    return begin_summary(p.session, released.back(), reason);
  }
  return gather_if_due(p, 0, "");
}

// The latest turn before `shown` whose extract has found no room, or 0.
int last_without_extract(const Session& session, int shown) {
  const Window& window = session.context.window;
  const bool awaits_summary = std::ranges::any_of(window.folded, [&](Span span) {
    span.first = std::max(span.first, session.context.synopsis.covers + 1);
    return !spans_outside(window.pruned, span).empty();
  });
  int turn = awaits_summary ? shown - 1 : 0;
  while (turn > 0 &&
         std::ranges::count(window.gathered.digest.extracts, turn, &Extract::turn) > 0) {
    --turn;
  }
  return turn;
}

// Where extracts bridge the time, the summary takes folded turns once they are old enough, or
// sooner if their extracts are gone.
std::optional<Event> summarize_folded_turns(const Packing& p) {
  const Session& session = p.session;
  if (p.tally.turns.empty() || session.context.summarizing) {
    return std::nullopt;
  }
  const Turn& shown = p.tally.turns.front();
  const int too_old =
      std::min(static_cast<int>(less(session.turn, p.selection.extracted)), shown.number - 1);
  const int crowded_out = last_without_extract(session, shown.number);
  const int covered = session.context.synopsis.last_turn;
  const int batch = p.settings.summary_every > 0 ? p.settings.summary_every : usual_summary_batch;
  const bool aged = too_old >= covered + batch;
  if (!aged && crowded_out <= covered) {
    return std::nullopt;
  }
  SummaryBegan began = begin_summary(session, shown,
                                     aged ? "folded turns have grown too old for extracts"
                                          : "there is no room for the extracts of folded turns");
  began.last_turn = std::max(too_old, crowded_out);
  return began.span.first <= began.span.last ? std::optional<Event>(began) : std::nullopt;
}

}  // namespace

std::optional<Event> fold_by_choice(const Packing& p) {
  if (summarizes_first(p)) {
    return summarize_then_fold(p);
  }
  const std::size_t count = released_turns(p);
  if (std::optional<Event> fold = gather_if_due(p, count, reason_to_release(p, count))) {
    return fold;
  }
  return uses_summaries(p) ? summarize_folded_turns(p) : std::nullopt;
}

}  // namespace perdure
