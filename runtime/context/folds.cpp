#include "runtime/context/folds.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/context/digest.hpp"
#include "runtime/context/summary.hpp"
#include "runtime/context/work_context.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t block_tokens = 90;  // The tags and first lines of two blocks.
constexpr std::size_t effects_beside_extracts = 5;

// Takes as much of `text` as `room` allows.
std::string take(const std::string& text, std::size_t& room) {
  std::string taken(head_tokens(text, room));
  room = less(room, estimate_tokens(taken));
  return taken;
}

bool can_recall(const Session& session) {
  return find_tool(session.config.agent, "recall") != nullptr;
}

bool is_summarized(const Synopsis& synopsis, const Extract& extract) {
  return extract.ref <= synopsis.covers && !contains(synopsis.gaps, extract.ref);
}

// Drops what the mode does not keep, and then what matters least until both are within `room`.
void trim_digest(const Packing& p, Digest& digest, std::size_t room) {
  const Remnant remnant = p.selection.remnant;
  std::erase_if(digest.extracts, [&](const Extract& extract) {
    const bool stands_for_summary =
        remnant == Remnant::summary && !is_summarized(p.session.context.synopsis, extract);
    return remnant == Remnant::nothing || (extract.importance < vital && !stands_for_summary);
  });
  // Extracts get a summary's size, or three times that where they bridge the time until one. The
  // user's own words get a summary's size again.
  const bool has_vital =
      std::ranges::any_of(digest.extracts, [](const Extract& e) { return e.importance >= vital; });
  const std::size_t most_extracts =
      p.settings.summary_tokens * ((p.selection.extracted > 0 ? 3 : 1) + (has_vital ? 1 : 0));
  const std::size_t most_ledger = remnant == Remnant::nothing ? 0 : p.settings.ledger_tokens;

  const std::size_t for_ledger = std::min({estimate_tokens(digest.ledger), most_ledger, room / 2});
  trim_extracts(digest, std::min(most_extracts, room - for_ledger));
  const std::size_t left = less(room, estimate_tokens(describe_extracts(digest)));
  trim_ledger(digest, std::min(most_ledger, left));
}

// The summary has first claim to `room`, and `digest` is trimmed to what is left.
std::string describe_earlier(const Packing& p, Digest& digest, std::size_t room) {
  const Session& session = p.session;
  room = less(room, block_tokens);
  std::size_t summary_room = p.selection.remnant == Remnant::summary ? room * 2 / 3 : 0;
  const std::string topics = take(describe_topics(session), summary_room);
  const std::string recent = take(session.context.synopsis.recent, summary_room);
  trim_digest(p, digest, less(room, estimate_tokens(topics) + estimate_tokens(recent)));

  std::vector<std::string> parts = {topics, describe_extracts(digest),
                                    recent.empty() ? "" : "Lately: " + recent};
  std::erase(parts, "");
  return data_block("earlier",
                    can_recall(session)
                        ? "What is kept of turns that have left; recall gets any of it in full."
                        : "What is kept of turns that have left.",
                    join(parts, "\n"));
}

// `kept` turns stay. The work context comes first, and borrows from history if it has to.
Folded gather_around(const Packing& p, std::span<const Turn> kept, Digest digest,
                     EffectList effects) {
  const Session& session = p.session;
  const std::size_t spare = estimated_notes(session, less(p.shares.free, tokens_in(kept)));
  const std::size_t share = std::min(estimated_notes(session, p.shares.knowledge), spare);
  const std::string work = describe_work(session, std::max(share, spare * 3 / 4), effects);
  // A tenth is held back, as an exact count may find the text heavier than the last.
  const auto room_in = [&](std::size_t tokens) {
    return less(tokens * 9 / 10, estimate_tokens(work));
  };
  Digest shown = digest;
  const std::string earlier = describe_earlier(p, shown, room_in(share));

  // What changes least comes first, and the recent state last, nearest to the input.
  const std::string ledger = data_block("identifiers", "From turns that have left.", shown.ledger);
  Gathered gathered{describe_pins(session.work.pins), paragraphs({ledger, work, earlier}),
                    std::move(shown)};
  // What one large input or turn crowds out comes back at a later fold.
  if (const std::size_t usual = estimated_notes(session, p.shares.history * 2 / 3);
      share < usual * 3 / 4) {
    trim_digest(p, digest, room_in(usual));
    gathered.digest = std::move(digest);
  }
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

// It repeats the pins that came after the last gathering, as they may be among what leaves.
std::string describe_pruned(const Packing& p, Span span) {
  const Session& session = p.session;
  std::vector<Pinned> later_pins = session.work.pins;
  std::erase_if(later_pins, [&](const Pinned& pin) {
    return session.context.window.gathered.knowledge.find("\n" + pin.text + "\n") !=
           std::string::npos;
  });
  return paragraphs(
      {describe_pins(later_pins), work_in_its_share(p),
       span.first <= span.last && can_recall(session)
           ? "[The turns of completed steps were removed here. recall gets them back.]"
           : ""});
}

}  // namespace

Folded gather(const Packing& p, std::size_t count, std::string reason) {
  const Session& session = p.session;
  const std::span<const Turn> turns = p.tally.turns;
  Digest digest = session.context.window.gathered.digest;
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
                                {.before = last_folded + 1, .most = effects_beside_extracts});
  folded.reason = std::move(reason);
  folded.spans = std::move(spans);
  return folded;
}

Folded prune_completed(const Packing& p) {
  const Window& window = p.session.context.window;
  const Span span = p.session.work.prunable.value();
  Folded folded;
  const bool has_notes = !window.gathered.notes.empty() || !window.gathered.digest.extracts.empty();
  if (window.gathered_at > span.first && has_notes) {
    // The step's earlier turns were folded already, and their extracts have to go too.
    std::vector<Turn> kept = p.tally.turns;
    std::erase_if(kept, [&](const Turn& turn) { return contains(span, turn.span.last); });
    Digest digest = window.gathered.digest;
    std::erase_if(digest.extracts,
                  [&](const Extract& extract) { return contains(span, extract.ref); });
    folded = gather_around(p, kept, std::move(digest), {});
  } else {
    folded.stand_in = {span.first, describe_pruned(p, span)};
  }
  folded.reason = "a step was completed";
  folded.spans = {span};
  folded.prunes = true;
  return folded;
}

Folded open_knowledge(const Packing& p) {
  return {
      .reason = "the session began",
      .gathered = Gathered{paragraphs({describe_pins(p.session.work.pins), work_in_its_share(p)})}};
}

}  // namespace perdure
