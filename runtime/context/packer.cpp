#include "runtime/context/packer.hpp"

#include <algorithm>
#include <utility>

#include "runtime/context/fold_by_choice.hpp"
#include "runtime/context/fold_to_fit.hpp"
#include "runtime/context/folds.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t tokens_a_hit = 400;

bool wants_retrieval(const Packing& p) {
  const Session& session = p.session;
  return p.selection.retrieve && !session.context.retrieved &&
         !session.context.window.folded.empty() && p.settings.retrieve > 0;
}

// What a question asks for matters more than the oldest turns that are still shown.
std::optional<Folded> make_room_for_retrieval(const Packing& p) {
  const std::size_t wanted = std::min(p.shares.knowledge * 2 / 3, tokens_a_hit);
  std::size_t room = less(p.budget.target, total(p.tally));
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

// The tokens before the first change since the last request.
std::size_t unbroken_tokens(const Packing& p) {
  const Window& window = p.session.context.window;
  const auto count = [&](std::string_view text) {
    return counted_notes(p.session, estimate_tokens(text));
  };
  const bool has_task_notes =
      !window.inserts.empty() && window.inserts[0].at == p.session.conversation.first_user_message;
  const std::size_t task_notes = has_task_notes ? count(window.inserts[0].text) : 0;
  const std::size_t before_notes =
      p.tally.role + count(window.gathered.knowledge) + task_notes + p.tally.task;
  switch (window.broke) {
    case Break::role:
      return 0;
    case Break::knowledge:
      return p.tally.role;
    case Break::notes:
      return before_notes + count(head(window.gathered.notes, window.broke_at));
    case Break::history: {
      const auto broken = std::ranges::find_if(
          p.tally.turns, [&](const Turn& turn) { return turn.span.last >= window.broke_at; });
      return before_notes + count(window.gathered.notes) +
             tokens_in({p.tally.turns.begin(), broken});
    }
    case Break::none:
      break;
  }
  const Account& last = p.session.context.account;
  return last.role + last.knowledge + last.history;
}

Account account_of(const Packing& p) {
  return {.mode = p.selection.mode,
          .reason = p.selection.reason,
          .window = p.budget.window,
          .budget = p.budget.target,
          .role = p.tally.role,
          .knowledge = p.tally.knowledge,
          .history = total(p.tally) - p.tally.role - p.tally.knowledge,
          .fixed = less(p.budget.target, p.shares.free + p.tally.role),
          .broke = p.session.context.window.broke,
          .cached = std::min(unbroken_tokens(p), less(total(p.tally), p.tally.fresh))};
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
      return fold_to_fit(packing_of(session, true)).value_or(misfit(p));
    }
    if (std::optional<Preparation> next = session.context.accounting.overflows > 0
                                              ? fold_to_fit(packing_of(session, true))
                                              : std::nullopt) {
      return std::move(*next);
    }
  } else if (std::optional<Event> event = fold_by_choice(p)) {
    return std::move(*event);
  }
  if (std::optional<Folded> folded = make_room_for_retrieval(p)) {
    return std::move(*folded);
  }
  if (std::optional<Retrieve> wanted = retrieval(p)) {
    return std::move(*wanted);
  }
  return account_of(p);
}

Folded open_context(const Session& session) { return open_knowledge(packing_of(session)); }

Folded prune(const Session& session) { return prune_completed(packing_of(session)); }

// A turn's results get most of history's share, so that the latest turn can always stay.
std::size_t shown_bytes(const Session& session, std::string_view output, std::size_t results) {
  constexpr std::size_t results_at_full_size = 4;
  constexpr std::size_t fewest_bytes = 200;
  std::size_t bytes = session.config.agent.limits.output * results_at_full_size /
                      std::max(results, results_at_full_size);
  if (session.config.agent.model && session.context.account.budget > 0) {
    const Account& last = session.context.account;
    const std::size_t free = less(last.budget, last.role + last.fixed);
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
  const Account& last = session.context.account;
  const std::size_t sent = last.role + last.knowledge + last.history;
  const bool explained = window > 0 && sent * 10 > window * 9;
  return {std::move(message), window, explained ? 0 : sent / 2};
}

}  // namespace perdure
