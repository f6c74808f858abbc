#include "runtime/service/chat/match.hpp"

#include <algorithm>
#include <ranges>
#include <span>

#include "runtime/service/chat/outcome.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A stream also carries the text of the turns before the last.
bool is_our_reply(const Line& line, const ModelReplied& ours) {
  const auto* theirs = std::get_if<ModelReplied>(&line);
  return theirs != nullptr &&
         (!ours.calls.empty() || trim(theirs->text).ends_with(trim(ours.text))) &&
         std::ranges::equal(theirs->calls, ours.calls, {}, &ProposedCall::model_id,
                            &ProposedCall::id);
}

// How many of `lines` are replies that the session has gone on from, and their answers.
std::size_t count_overtaken(std::span<const Line> lines, const ChatOutcome& outcome) {
  const auto is_answer = [&](const Line& line) {
    const auto* added = std::get_if<MessageAdded>(&line);
    const auto* result = std::get_if<CallFinished>(&line);
    return std::ranges::any_of(outcome.answers, [&](const Answered& answer) {
      return (added != nullptr && added->text == answer.text) ||
             (result != nullptr && result->call == answer.call);
    });
  };
  auto next = lines.begin();
  for (const ModelReplied& reply : outcome.overtaken) {
    if (next != lines.end() && is_our_reply(*next, reply)) {
      next = std::find_if_not(next + 1, lines.end(), is_answer);
    }
  }
  return next - lines.begin();
}

// Nothing unless the history holds that exchange and what came of it.
std::optional<ChatMatch> match_at(const Log& log, const Session& session, const Entry& entry,
                                  const ChatHistory& history) {
  const auto& exchange = std::get<Exchanged>(entry.event);
  const std::size_t size = history.lines.size();
  if (exchange.messages > size || history.hashes[exchange.messages] != exchange.history) {
    return std::nullopt;
  }
  const ChatOutcome outcome = outcome_at(log, entry.seq);
  const std::size_t known =
      exchange.messages +
      count_overtaken(std::span(history.lines).subspan(exchange.messages), outcome);
  // A fork starts from an answer, so it would make the calls since then a second time.
  const auto may_start_over = [&] {
    return outcome.complete && !outcome.ran_tools && !ran_tools_before(log, entry.seq);
  };
  if (known == size) {
    // Instructions often hold the time of day, which must not make a retry do everything again.
    const bool is_retry =
        exchange.request == history.request || known > exchange.messages || !may_start_over();
    return is_retry ? std::optional(ChatMatch{ChatMatch::Kind::same, entry.seq}) : std::nullopt;
  }
  // A client that gave up waiting has no reply to send back.
  const Line& next = history.lines[known];
  const bool has_reply = outcome.complete && is_our_reply(next, outcome.reply);
  const bool is_late_result =
      known > exchange.messages && std::holds_alternative<CallFinished>(next);
  if (!has_reply && !is_late_result &&
      (!std::holds_alternative<MessageAdded>(next) || may_start_over())) {
    return std::nullopt;
  }
  const std::size_t heard = known + (has_reply ? 1 : 0);
  const bool brings_replies = std::ranges::any_of(
      std::span(history.lines).subspan(heard),
      [](const Line& line) { return std::holds_alternative<ModelReplied>(line); });
  // If our calls were closed some other way, the client's results have no call here to go with.
  const bool at_rest =
      session.calls.open.empty() && (!outcome.complete || outcome.reply.calls.empty());
  if (entry.seq == session.conversation.exchanged_at && (at_rest || !brings_replies)) {
    return ChatMatch{.kind = ChatMatch::Kind::continued,
                     .exchange = entry.seq,
                     .heard = heard,
                     .lacks_reply = outcome.complete && !has_reply && !is_late_result,
                     .answers = outcome.answers};
  }
  return outcome.complete && outcome.reply.calls.empty() && !outcome.is_question
             ? std::optional(ChatMatch{ChatMatch::Kind::edited, entry.seq, heard, outcome.turn})
             : std::nullopt;
}

}  // namespace

ChatMatch match_history(const Log& log, const Session& session, const ChatHistory& history) {
  if (session.conversation.exchanged_at == 0) {
    return {session.calls.open.empty() ? ChatMatch::Kind::continued : ChatMatch::Kind::edited};
  }
  if (const auto latest =
          match_at(log, session, entry_at(log, session.conversation.exchanged_at), history)) {
    return *latest;
  }
  std::vector<Entry> earlier;
  scan(log, {1, session.conversation.exchanged_at - 1},
       [&](const Entry& entry, std::size_t) {
         earlier.push_back(entry);
         return true;
       },
       {Exchanged::type});
  for (const Entry& entry : earlier | std::views::reverse) {
    if (const auto found = match_at(log, session, entry, history)) {
      return *found;
    }
  }
  return {};
}

}  // namespace perdure
