#include "runtime/context/packer.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "runtime/context/costs.hpp"
#include "runtime/context/folds.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// When a request is over its budget, retrieved turns go first, then the oldest turns. The notes
// shrink before the latest turn goes, and the task, the pins and the input never do.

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
  const std::size_t tokens =
      with_error(p.tally, p.tally.role + p.tally.task + p.tally.input +
                              counted_notes(p.session, estimate_tokens(notes)) +
                              tokens_in(std::span(p.tally.turns).subspan(count)));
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
  return begin_summary(p, count, reason_to_fit(p.session));
}

// The next step towards the budget. Nothing if none would help.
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
  if (trial.tokens <= p.budget.limit && summarizes_to_fit(p, trial.count)) {
    return summarize_to_fit(p, trial.count);
  }
  return std::move(trial.folded);
}

// The failure of a request that cannot fit, which names its largest part.
Stopped stop_as_too_large(const Packing& p) {
  const std::size_t pins = pin_tokens(p.session);
  const std::array<std::pair<std::size_t, const char*>, 5> parts = {
      {{p.tally.role, "the role and the tools"},
       {p.tally.task, "the task"},
       {pins, "the pins"},
       {sub_sat(p.tally.knowledge, pins), "the work context"},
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

// What a request that fits may still want, and its account.

constexpr std::size_t tokens_a_hit = 400;

bool wants_retrieval(const Packing& p) {
  const Session& session = p.session;
  return p.selection.retrieve && !session.context.retrieved &&
         !session.context.window.folded.empty() && p.settings.retrieve > 0;
}

// What a question asks for matters more than the oldest turns that are still shown.
std::optional<Folded> make_room_for_retrieval(const Packing& p) {
  const std::size_t wanted = std::min(p.shares.knowledge * 2 / 3, tokens_a_hit);
  std::size_t room = sub_sat(p.budget.target, total(p.tally));
  std::size_t count = 0;
  for (; room < wanted && count + 1 < p.tally.turns.size(); ++count) {
    room += p.tally.turns[count].tokens;
  }
  if (count == 0 || !wants_retrieval(p) ||
      p.session.conversation.last_user_message < p.session.conversation.last_reply) {
    return std::nullopt;
  }
  return gather(p, count, "retrieved turns need the room");
}

std::optional<Retrieve> retrieval(const Packing& p) {
  const Session& session = p.session;
  const std::vector<Message>& messages = session.context.window.messages;
  const auto input =
      std::ranges::find(messages, session.conversation.last_user_message, &Message::seq);
  if (!wants_retrieval(p) || input == messages.end() || total(p.tally) >= p.budget.target) {
    return std::nullopt;
  }
  // Far into a task, what the model last did says more about its needs than the input does.
  const bool is_new = input->seq > session.conversation.last_reply;
  const auto reply = std::ranges::find(messages, session.conversation.last_reply, &Message::seq);
  const std::string query =
      (is_new || reply == messages.end() ? "" : text_of(*reply) + "\n") + text_of(*input);
  const std::size_t spare = estimated_notes(session, (p.budget.target - total(p.tally)) * 2 / 3);
  return Retrieve{query, is_new ? input->seq : session.seq + 1, p.settings.retrieve,
                  std::min(spare, p.settings.retrieve * tokens_a_hit)};
}

// Once for each input. Notes then stay as pins do, so they get only half of knowledge's share.
std::optional<Consult> consultation(const Session& session) {
  if (session.context.memory.consulted || !has_notes_to_read(session.config.agent.memory)) {
    return std::nullopt;
  }
  std::vector<std::string> inputs;
  for (const Message& message : session.context.window.messages) {
    const auto* added = std::get_if<MessageAdded>(&message.body);
    if (added != nullptr && message.seq > session.conversation.last_reply &&
        added->speaker == Speaker::user && added->kind != MessageKind::chatter &&
        std::ranges::count(session.context.window.excluded, message.seq) == 0) {
      inputs.insert(inputs.begin(), added->text);  // Only the start of a long query counts.
    }
  }
  if (inputs.empty()) {
    return std::nullopt;
  }
  const std::size_t share = estimated_notes(session, packing_of(session).shares.knowledge / 2);
  return Consult{join(inputs, "\n"), session.conversation.last_user_message,
                 std::min(share, session.config.agent.memory.tokens)};
}

Account account_of(const Packing& p) {
  return {.mode = p.selection.mode,
          .reason = p.selection.reason,
          .window = p.budget.window,
          .budget = p.budget.target,
          .role = p.tally.role,
          .knowledge = p.tally.knowledge,
          .history = total(p.tally) - p.tally.role - p.tally.knowledge,
          .fixed = sub_sat(p.budget.target, p.shares.free + p.tally.role),
          .broke = p.session.context.window.broke,
          .cached = cached_tokens(p)};
}

}  // namespace

Preparation prepare_request(const Session& session) {
  if (session.context.window.unfold_due != Refresh::none) {
    return Unfolded();
  }
  if (std::optional<CountTokens> wanted = uncounted_part(session)) {
    return std::move(*wanted);
  }
  if (std::optional<Consult> wanted = consultation(session)) {
    return std::move(*wanted);
  }
  const Packing p = packing_of(session);
  if (total(p.tally) > p.budget.target) {
    if (std::optional<Preparation> next = fold_to_fit(p)) {
      return std::move(*next);
    }
    // A message that was too large must not block the shorter one that follows it.
    if (total(p.tally) > p.budget.limit) {
      return fold_to_fit(packing_of(session, true)).value_or(stop_as_too_large(p));
    }
    if (std::optional<Preparation> next = session.context.accounting.overflows > 0
                                              ? fold_to_fit(packing_of(session, true))
                                              : std::nullopt) {
      return std::move(*next);
    }
  } else if (std::optional<Event> event = fold_by_choice(p)) {
    return std::move(*event);
  } else if (session.context.summarizing && summarizes_first(p) && cached_tokens(p) == 0) {
    return AwaitSummary();  // Or all that it is to replace would be written to the cache first.
  }
  if (std::optional<Folded> folded = make_room_for_retrieval(p)) {
    return std::move(*folded);
  }
  if (std::optional<Retrieve> wanted = retrieval(p)) {
    return std::move(*wanted);
  }
  return account_of(p);
}

// A turn's results get most of history's share, so that the latest turn can always stay.
std::size_t shown_bytes(const Session& session, std::string_view output, std::size_t results,
                        std::optional<std::size_t> limit) {
  constexpr std::size_t results_at_full_size = 4;
  constexpr std::size_t fewest_bytes = 200;
  std::size_t bytes = limit.value_or(session.config.agent.limits.output) * results_at_full_size /
                      std::max(results, results_at_full_size);
  if (session.config.agent.model && session.context.account.budget > 0) {
    const Account& last = session.context.account;
    const std::size_t free = sub_sat(last.budget, last.role + last.fixed);
    const std::size_t room = estimated_notes(session, free / 2 / std::max<std::size_t>(results, 1));
    for (std::size_t tokens = 0;
         bytes > fewest_bytes && (tokens = estimate_tokens(clip(output, bytes, 0))) > room;) {
      bytes = std::min(bytes, output.size()) * room / (tokens + 1);
    }
  }
  return std::max(bytes, fewest_bytes);
}

// A stated window explains the refusal if the request nearly filled it. Otherwise the count is
// wrong by an unknown amount, and halving covers a provider that counts twice as much.
Overflowed overflow(const Session& session, std::string message, std::size_t window) {
  const std::size_t sent = size_of(session.context.account);
  const bool explained = window > 0 && sent * 10 > window * 9;
  return {std::move(message), window, explained ? 0 : sent / 2};
}

// A guess needs turns to fold, and each in a row must have made the request smaller.
std::optional<Overflowed> suspected_overflow(const Session& session, std::string message) {
  constexpr std::size_t smallest_suspect = 1000;  // Every model takes this many tokens.
  const TokenAccounting& known = session.context.accounting;
  const std::size_t sent = size_of(session.context.account);
  const bool has_not_shrunk = known.overflows > 0 && known.suspect > 0 && sent >= known.suspect;
  if (sent <= std::max(known.largest_accepted, smallest_suspect) || has_not_shrunk ||
      tally_of(session, true).turns.empty()) {
    return std::nullopt;
  }
  // The same size in other text may count for more, so a tenth is held back.
  return Overflowed{std::move(message), 0, std::max(known.largest_accepted * 9 / 10, sent / 2),
                    true};
}

}  // namespace perdure
