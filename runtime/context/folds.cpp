#include "runtime/context/folds.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "runtime/context/costs.hpp"
#include "runtime/context/digest.hpp"
#include "runtime/context/loaded.hpp"
#include "runtime/context/packer.hpp"
#include "runtime/context/prompt.hpp"
#include "runtime/context/quotes.hpp"
#include "runtime/context/summary.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// Whether a model writes summaries for this request's mode.
bool uses_summaries(const Packing& p) {
  return p.selection.remnant == Remnant::summary &&
         writes_summaries(p.session.config.agent, p.settings);
}

// What takes the place of the turns that leave.

constexpr std::size_t block_tokens = 80;  // The tags and first lines of two blocks.
constexpr int calls_told_of = 5;          // The latest that went well, as effects or in extracts.

// Takes as much of `text` as `room` allows.
std::string take(const std::string& text, std::size_t& room) {
  std::string taken(head_tokens(text, room));
  room = sub_sat(room, estimate_tokens(taken));
  return taken;
}

bool can_recall(const Session& session) {
  return find_tool(session.config.agent, "recall") != nullptr;
}

std::string_view about_past_turns(const Session& session) {
  return can_recall(session) ? "From past turns; recall has all." : "From past turns.";
}

bool is_summarized(const Synopsis& synopsis, const Extract& extract) {
  return extract.ref <= synopsis.covers && !contains(synopsis.gaps, extract.ref);
}

// Whether turns have been folded that no summary covers.
bool awaits_summary(const Session& session) {
  const Window& window = session.context.window;
  return std::ranges::any_of(window.folded, [&](Span span) {
    span.first = std::max(span.first, session.context.synopsis.covers + 1);
    return !spans_outside(window.pruned, span).empty();
  });
}

// The replies whose calls the work context lists.
std::vector<Seq> listed_replies(const Session& session, EffectList effects) {
  std::vector<Seq> replies;
  for (const CompletedEffect& made : session.calls.recent_effects | std::views::reverse) {
    if (made.ref < effects.before && replies.size() < effects.most) {
      replies.push_back(made.reply);
    }
  }
  return replies;
}

// Drops what the mode does not keep, and then what matters least until both are within `room`.
void trim_digest(const Packing& p, Digest& digest, std::size_t room, EffectList effects) {
  const Remnant remnant = p.selection.remnant;
  std::erase_if(digest.extracts, [&](const Extract& extract) {
    return remnant != Remnant::summary || is_summarized(p.session.context.synopsis, extract);
  });
  const bool of_each_turn = p.selection.extracted > 0;
  if (!of_each_turn) {
    drop_routine_extracts(digest, calls_told_of, listed_replies(p.session, effects));
  }
  // Extracts get a summary's size, or three times that where they are to tell of each turn.
  const std::size_t most_extracts = p.settings.summary_tokens * (of_each_turn ? 3 : 1);
  const std::size_t most_ledger = remnant == Remnant::nothing ? 0 : p.settings.ledger_tokens;

  const std::size_t for_ledger = std::min({estimate_tokens(digest.ledger), most_ledger, room / 2});
  trim_extracts(digest, std::min(most_extracts, room - for_ledger));
  const std::size_t left = sub_sat(room, estimate_tokens(describe_extracts(digest)));
  trim_ledger(digest, std::min(most_ledger, left));
}

// The user's words have first claim to `room`, and then the summary. `digest` is trimmed to fit.
std::string describe_earlier(const Packing& p, Digest& digest, std::size_t room,
                             EffectList effects) {
  const Session& session = p.session;
  const std::size_t most_quoted = p.selection.remnant == Remnant::nothing ? 0 : most_quoted_tokens;
  trim_quotes(digest,
              {std::min(room / 2, most_quoted), std::min(sub_sat(room, block_tokens), most_quoted)},
              session.context.synopsis.covers);
  room = sub_sat(room, estimate_tokens(describe_quotes(digest)) + block_tokens);

  std::size_t summary_room = p.selection.remnant == Remnant::summary ? room * 2 / 3 : 0;
  const std::string topics = take(describe_topics(session), summary_room);
  const std::string recent = take(session.context.synopsis.recent, summary_room);
  trim_digest(p, digest, sub_sat(room, estimate_tokens(topics) + estimate_tokens(recent)), effects);

  std::vector<std::string> parts = {topics, describe_extracts(digest),
                                    recent.empty() ? "" : "Lately: " + recent};
  std::erase(parts, "");
  return data_block("earlier", about_past_turns(session), join(parts, "\n"));
}

// `kept` turns stay. The work context comes first, and borrows from history if it has to.
Folded gather_around(const Packing& p, std::span<const Turn> kept, Digest digest,
                     EffectList effects) {
  const Session& session = p.session;
  const std::size_t spare = estimated_notes(session, sub_sat(p.shares.free, tokens_in(kept)));
  const std::size_t share = std::min(estimated_notes(session, p.shares.knowledge), spare);
  const std::string work = describe_work(session, std::max(share, spare * 3 / 4), effects);
  const std::string loaded =
      describe_loaded(session, kept, {}, sub_sat(share, estimate_tokens(work)) * 2 / 3);
  // A tenth is held back, as an exact count may find the text heavier than the last.
  const auto room_in = [&](std::size_t tokens) {
    return sub_sat(tokens * 9 / 10, estimate_tokens(work) + estimate_tokens(loaded));
  };
  Digest shown = digest;
  const std::string earlier = describe_earlier(p, shown, room_in(share), effects);

  // What changes least comes first, and the recent state last, nearest to the input.
  const std::string ledger = data_block("identifiers", about_past_turns(session), shown.ledger);
  Gathered gathered{describe_pins(session.work.pins),
                    paragraphs({describe_quotes(shown), ledger, work, earlier}), std::move(shown)};
  // What one large input or turn crowds out comes back at a later fold.
  if (const std::size_t usual = estimated_notes(session, p.shares.history * 2 / 3);
      share < usual * 3 / 4) {
    describe_earlier(p, digest, room_in(usual), effects);
    gathered.digest = std::move(digest);
  }
  gathered.notes = paragraphs({loaded, std::move(gathered.notes)});
  const Gathered& before = session.context.window.gathered;
  const std::size_t unchanged =
      std::ranges::mismatch(gathered.notes, before.notes).in1 - gathered.notes.begin();
  const bool same_start = gathered.knowledge == before.knowledge;
  return {.gathered = std::move(gathered),
          .unchanged = same_start ? std::optional(unchanged) : std::nullopt};
}

std::string work_in_its_share(const Packing& p) {
  return describe_work(p.session, estimated_notes(p.session, p.shares.knowledge));
}

std::vector<Turn> turns_outside(const Packing& p, Span span) {
  std::vector<Turn> kept = p.tally.turns;
  std::erase_if(kept, [&](const Turn& turn) { return contains(span, turn.span.last); });
  return kept;
}

std::string loaded_in(const Packing& p, Span span) {
  const Window& window = p.session.context.window;
  std::vector<Insert> staying = window.inserts;
  std::erase_if(staying, [&](const Insert& insert) { return insert.at >= span.first; });
  return describe_loaded(p.session, turns_outside(p, span), notes_text(window.gathered, staying),
                         estimated_notes(p.session, p.shares.knowledge) / 2);
}

// It repeats the pins that came after the last gathering, as they may be among what leaves.
std::string describe_pruned(const Packing& p, Span span) {
  const Session& session = p.session;
  std::vector<Pinned> later_pins = session.work.pins;
  std::erase_if(later_pins, [&](const Pinned& pin) {
    return session.context.window.gathered.knowledge.find("\n" + pin_line(pin)) !=
           std::string::npos;
  });
  return paragraphs(
      {describe_pins(later_pins), loaded_in(p, span), work_in_its_share(p),
       span.first <= span.last && can_recall(session)
           ? "[The turns of completed steps were removed here. recall gets them back.]"
           : ""});
}

// When a request fits as it is: whether to fold all the same, which breaks the provider's cache.

constexpr int usual_summary_batch = 5;  // Turns.

// Why the oldest `count` turns should go now. Empty if they should not.
std::string reason_to_release(const Packing& p, std::size_t count, bool with_summary = false) {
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
  if (!fold_pays(p, count, with_summary)) {
    return {};
  }
  return cached_tokens(p) == 0 ? "the provider's cache is cold, so a fold is free"
                               : "it frees enough to pay for the broken cache";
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
  const std::string reason = reason_to_release(p, released.size(), true);
  if (!reason.empty() && !p.session.context.summarizing && is_worth_summarizing(p, released)) {
    return begin_summary(p, released.size(), reason);
  }
  return gather_if_due(p, 0, "");
}

Digest digest_after(const Packing& p, std::size_t count) {
  return count > 0 ? gather(p, count, {}).gathered.value().digest
                   : p.session.context.window.gathered.digest;
}

// Whether extracts, quotations and the ledger would no longer hold what matters, once the oldest
// `count` turns are folded. A summary earns its price if it stands for more turns than any request
// could hold, or if the words that were lost outweigh it and would cost more to send again. It
// is also the only way to tell whether a message that is about to be dropped takes back a rule.
// `known` is the digest_after() that fold, if the caller has it.
bool needs_summary(const Packing& p, std::size_t count, std::optional<Digest> known = {}) {
  const Session& session = p.session;
  const Synopsis& synopsis = session.context.synopsis;
  if (!uses_summaries(p) || (count <= summarized_turns(p) && !awaits_summary(session))) {
    return false;
  }
  const Digest digest = known ? std::move(*known) : digest_after(p, count);
  const int turns = begin_summary(p, count, {}).last_turn - synopsis.last_turn;
  const std::size_t covered = digest.tokens * static_cast<std::size_t>(std::max(turns, 0)) /
                              std::max<std::size_t>(digest.turns, 1);
  const Rates rates = rates_of(session.config.agent.model.value(), total(p.tally));
  return covered >= p.budget.target || may_lack_a_reversal(session, digest) ||
         (digest.lost > p.settings.summary_tokens &&
          input_cost(rates, digest.lost, 0) >= summary_cost(p, count));
}

// A summary that is needed comes before the fold, while its turns are in the cache. A fold that is
// free waits for one only if it might drop a reversal. Otherwise that reads the turns from the log.
std::optional<Event> fold_and_summarize_on_need(const Packing& p) {
  constexpr const char* need = "extracts and the ledger no longer hold what matters";
  const bool is_writing = p.session.context.summarizing;
  const std::size_t count = released_turns(p);
  const bool is_covered = count > 0 && summarized_turns(p) > 0;
  std::string reason = is_covered ? "a summary has them" : reason_to_release(p, count);
  const bool is_due = !reason.empty() && !is_covered;
  std::optional<Digest> if_free;
  if (is_due && !is_cache_warm(p)) {
    if_free = digest_after(p, count);
  }
  if (is_due && (!if_free || may_lack_a_reversal(p.session, *if_free))) {
    if (is_writing) {
      reason.clear();
    } else if (needs_summary(p, count, std::move(if_free))) {
      reason = reason_to_release(p, count, true);  // The summary is part of the fold's price.
      if (!reason.empty()) {
        return begin_summary(p, count, need);
      }
    }
  }
  if (std::optional<Event> fold = gather_if_due(p, count, reason)) {
    return fold;
  }
  if (!is_writing && needs_summary(p, 0)) {
    return begin_summary(p, 0, need);
  }
  return std::nullopt;
}

// The latest turn before `shown` whose extract has found no room, or 0.
int last_without_extract(const Session& session, int shown) {
  const Window& window = session.context.window;
  int turn = awaits_summary(session) ? shown - 1 : 0;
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
      std::min(static_cast<int>(sub_sat(session.turn, p.selection.extracted)), shown.number - 1);
  const int crowded_out = last_without_extract(session, shown.number);
  const int covered = session.context.synopsis.last_turn;
  const int batch = p.settings.summary_every > 0 ? p.settings.summary_every : usual_summary_batch;
  const bool aged = too_old >= covered + batch;
  if (!aged && crowded_out <= covered) {
    return std::nullopt;
  }
  SummaryBegan began = begin_summary(p, 1,
                                     aged ? "folded turns have grown too old for extracts"
                                          : "there is no room for the extracts of folded turns");
  began.last_turn = std::max(too_old, crowded_out);
  began.on_prefix = false;  // Its turns have left the prompt.
  return began.span.first <= began.span.last ? std::optional<Event>(began) : std::nullopt;
}

}  // namespace

std::size_t pin_tokens(const Session& session) {
  return counted_notes(session, estimate_tokens(describe_pins(session.work.pins)));
}

Packing packing_of(const Session& session, bool unanswered_may_go) {
  Packing p{.session = session,
            .settings = context_settings(session),
            .tally = tally_of(session, unanswered_may_go)};
  p.budget = budget_of(session, p.settings);

  const std::size_t shared = sub_sat(
      p.budget.target, with_error(p.tally, p.tally.role + pin_tokens(session) + p.tally.task));
  p.shares.free = sub_sat(shared, p.tally.input + p.tally.lasting);
  p.shares.knowledge = p.shares.free * 2 / 5;
  p.shares.history = shared * 3 / 5;

  p.selection = select({session, p.settings, p.tally, p.shares.history});
  return p;
}

std::size_t released_turns(const Packing& p) {
  const bool unread = p.session.conversation.last_reply > p.session.conversation.last_user_message;
  return sub_sat(p.tally.turns.size(), std::max<std::size_t>(p.selection.verbatim, unread ? 1 : 0));
}

std::size_t summarized_turns(const Packing& p) {
  return std::ranges::count_if(p.tally.turns, [&](const Turn& turn) {
    return turn.span.last <= p.session.context.synopsis.covers;
  });
}

bool summarizes_first(const Packing& p) {
  return uses_summaries(p) && p.selection.extracted == 0 && !p.selection.summary_on_need;
}

// A summary that has just been written in part is finished.
bool summarizes_to_fit(const Packing& p, std::size_t count) {
  const Synopsis& synopsis = p.session.context.synopsis;
  if (!uses_summaries(p) || summarized_turns(p) >= count) {
    return false;
  }
  if (!p.selection.summary_on_need) {
    return summarizes_first(p);
  }
  return (synopsis.covers > 0 && synopsis.turn == p.session.turn) || needs_summary(p, count);
}

SummaryBegan begin_summary(const Packing& p, std::size_t count, std::string reason) {
  const Session& session = p.session;
  const std::vector<Turn>& turns = p.tally.turns;
  const Seq first =
      std::max(session.context.synopsis.covers, session.conversation.first_user_message) + 1;
  if (count == 0) {
    return {{first, session.context.window.folded.back().last},
            turns.empty() ? session.turn : turns.front().number - 1,
            std::move(reason)};
  }
  return {{first, turns[count - 1].span.last},
          turns[count - 1].number,
          std::move(reason),
          summarizes_on_prefix(p, count)};
}

Folded gather(const Packing& p, std::size_t count, std::string reason) {
  const Session& session = p.session;
  const std::span<const Turn> turns = p.tally.turns;
  Digest digest = session.context.window.gathered.digest;
  if (!awaits_summary(session)) {
    digest.lost = 0;
  }
  add_to_digest(digest, session, turns.first(count));

  Seq last_folded =
      session.context.window.folded.empty() ? 0 : session.context.window.folded.back().last;
  std::vector<Span> spans;
  if (count > 0) {
    const Seq input = session.conversation.last_user_message;
    last_folded = turns[count - 1].span.last;
    spans =
        spans_outside({{input, input}}, {session.conversation.first_user_message + 1, last_folded});
  }
  Folded folded = gather_around(p, turns.subspan(count), std::move(digest),
                                {.before = last_folded + 1, .most = calls_told_of});
  folded.reason = std::move(reason);
  folded.spans = std::move(spans);
  return folded;
}

// The work context goes where the step's turns were, and not into the knowledge zone, so that all
// before it stays cached.
Folded prune(const Session& session) {
  const Packing p = packing_of(session);
  const Window& window = p.session.context.window;
  const Span span = p.session.work.prunable.value();
  Folded folded;
  const bool has_notes = !window.gathered.notes.empty() || !window.gathered.digest.extracts.empty();
  if (window.gathered_at > span.first && has_notes) {
    // The step's earlier turns were folded already, and their extracts have to go too.
    Digest digest = window.gathered.digest;
    std::erase_if(digest.extracts,
                  [&](const Extract& extract) { return contains(span, extract.ref); });
    folded = gather_around(p, turns_outside(p, span), std::move(digest), {});
  } else {
    folded.stand_in = {span.first, describe_pruned(p, span)};
  }
  folded.reason = "a step was completed";
  folded.spans = {span};
  folded.prunes = true;
  return folded;
}

Folded open_context(const Session& session) {
  const Packing p = packing_of(session);
  return {
      .reason = "the session began",
      .gathered = Gathered{paragraphs({describe_pins(p.session.work.pins), work_in_its_share(p)})}};
}

std::optional<Event> fold_by_choice(const Packing& p) {
  if (p.selection.summary_on_need) {
    return fold_and_summarize_on_need(p);
  }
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
