#include "runtime/service/chat/match.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "support/text.hpp"

namespace perdure {
namespace {

using Kind = ChatMatch::Kind;

std::string newest_message(const Log& log, const Entry& exchange) {
  const Conversation then = load_state(log, exchange.seq, exchange.turn).conversation;
  for (const QueuedItem& item : then.queue | std::views::reverse) {
    if (item.notice == Notice::none && item.message.speaker == Speaker::user) {
      return item.message.text;
    }
  }
  return then.last_user_message == 0
             ? ""
             : std::get<MessageAdded>(entry_at(log, then.last_user_message).event).text;
}

// A front end that adds retrieved text to the newest message sends that message bare afterwards.
// Returns the place after it.
std::optional<std::size_t> after_unwrapped(const Log& log, const Entry& entry,
                                           const ChatHistory& history) {
  const auto before = history.places.find(std::get<Exchanged>(entry.event).earlier);
  if (before == history.places.end()) {
    return std::nullopt;
  }
  const std::size_t place = next_in_dialogue(history, before->second);
  const auto* bare = line_at<MessageAdded>(history, place);
  return bare != nullptr && newest_message(log, entry).find(trim(bare->text)) != std::string::npos
             ? std::optional(place + 1)
             : std::nullopt;
}

// A stream also carries the text of the turns before the last.
bool is_reply(const ChatHistory& history, std::size_t place, const ChatOutcome& outcome) {
  const auto* theirs = line_at<ModelReplied>(history, place);
  return theirs != nullptr && trim(theirs->text).ends_with(trim(outcome.text)) &&
         (outcome.kind == ChatOutcome::Kind::answer || outcome.kind == ChatOutcome::Kind::question);
}

// Passes over questions that the session has had this answer to already, as through the REST API.
std::size_t after_known_answers(const ChatHistory& history, std::size_t place,
                                const ChatOutcome& outcome) {
  while (true) {
    place = next_in_dialogue(history, place);
    const auto* answer = line_at<MessageAdded>(history, place + 1);
    if (line_at<ModelReplied>(history, place) == nullptr || answer == nullptr ||
        std::ranges::count(outcome.answers, answer->text) == 0 ||
        is_reply(history, place, outcome)) {
      return place;
    }
    place += 2;
  }
}

// Nothing unless the history holds that exchange and what came of it.
std::optional<ChatMatch> match_at(const Log& log, const Session& session, const Entry& entry,
                                  const ChatHistory& history) {
  const auto& exchange = std::get<Exchanged>(entry.event);
  const auto exact = history.places.find(exchange.history);
  const bool is_exact = exact != history.places.end();
  const std::optional<std::size_t> place =
      is_exact ? std::optional(exact->second) : after_unwrapped(log, entry, history);
  if (!place) {
    return std::nullopt;
  }
  ChatMatch match{.kind = Kind::same, .exchange = entry, .outcome = outcome_of(log, entry)};
  const ChatOutcome& outcome = match.outcome;
  const std::size_t next = after_known_answers(history, *place, outcome);
  match.has_reply = is_reply(history, next, outcome);
  match.heard = next + (match.has_reply ? 1 : 0);
  if (!is_exact && !match.has_reply) {
    return std::nullopt;
  }
  // To answer again is to fork. That is only for a reply that made no calls, and so instructions
  // that hold the time of day do not make a retry do everything again.
  const bool is_answered = outcome.kind == ChatOutcome::Kind::answer;
  const bool may_answer_again = is_answered && !outcome.made_calls;
  if (next == history.lines.size()) {
    return may_answer_again && exchange.request != history.exchange.request
               ? std::nullopt
               : std::optional(std::move(match));
  }
  // A client that gave up waiting has no reply to send back. One that has another has edited ours.
  const bool lacks_reply = line_at<MessageAdded>(history, next) != nullptr;
  if (!match.has_reply && (lacks_reply ? may_answer_again : is_answered)) {
    return std::nullopt;
  }
  const bool is_latest = entry.seq == session.conversation.exchanged_at;
  if (is_latest && (session.calls.open.empty() || after_last_reply(history) <= match.heard)) {
    match.kind = Kind::continued;
    return match;
  }
  match.kind = Kind::edited;
  return is_answered ? std::optional(std::move(match)) : std::nullopt;
}

// A client that trims its history sends the last reply back, after fewer lines than it had sent for
// it. The message before that reply is the exchange's newest, unless it was trimmed too.
std::optional<ChatMatch> match_trimmed(const Log& log, const Session& session, const Entry& entry,
                                       const ChatHistory& history) {
  const auto& exchange = std::get<Exchanged>(entry.event);
  const std::size_t heard = after_last_reply(history);
  const bool is_latest = entry.seq == session.conversation.exchanged_at;
  if (heard == 0 || heard > exchange.messages || line_at<MessageAdded>(history, heard) == nullptr) {
    return std::nullopt;
  }
  const auto* bare = line_at<MessageAdded>(history, heard - 2);
  const auto was_wrapped = [&] {
    return bare != nullptr &&
           newest_message(log, entry).find(trim(bare->text)) != std::string::npos;
  };
  const std::string& newest = history.answered.newest;
  const bool fits =
      newest.empty() ? is_latest : newest == exchange.newest || (is_latest && was_wrapped());
  if (!fits) {
    return std::nullopt;
  }
  ChatMatch match{is_latest ? Kind::continued : Kind::edited, entry, outcome_of(log, entry), heard,
                  true};
  return is_reply(history, heard - 1, match.outcome) &&
                 (is_latest || match.outcome.kind == ChatOutcome::Kind::answer)
             ? std::optional(std::move(match))
             : std::nullopt;
}

// Lines that follow a round are known by their hash, which starts from the round's bookmark.
ChatMatch match_after_round(const Log& log, const ChatHistory& history) {
  std::optional<Entry> same;
  std::optional<Entry> other;
  const auto look = [&](const Entry& entry, std::size_t) {
    if (const auto& exchange = std::get<Exchanged>(entry.event); exchange.given.empty()) {
      if (exchange.history == history.exchange.history) {
        same = entry;
      } else if (!other) {
        other = entry;
      }
    }
    return !same;
  };
  scan(log, {history.follows->seq + 1, log.head.seq}, look, {Exchanged::type});
  if (same) {
    return {Kind::same, *same, outcome_of(log, *same), history.lines.size()};
  }
  const Entry start = entry_at(log, history.follows->seq);
  ChatMatch match{other ? Kind::edited : Kind::continued, start, outcome_of(log, start), 0, true};
  if (other && match.outcome.turn > other->turn) {
    match.outcome = {};  // That answer was to a later request.
  }
  return match;
}

}  // namespace

ChatMatch match_history(const Log& log, const Session& session, const ChatHistory& history) {
  if (history.follows) {
    return match_after_round(log, history);
  }
  Seq last = session.conversation.exchanged_at;
  if (last == 0) {
    return {session.calls.open.empty() ? Kind::continued : Kind::edited};
  }
  std::optional<ChatMatch> trimmed;
  for (Seq length = 1; last > 0; length *= 8) {
    const Seq first = last - std::min(last, length) + 1;
    std::vector<Entry> exchanges;
    const auto keep = [&](const Entry& entry, std::size_t) {
      exchanges.push_back(entry);
      return true;
    };
    scan(log, {first, last}, keep, {Exchanged::type});
    for (const Entry& entry : exchanges | std::views::reverse) {
      std::optional<ChatMatch> found = match_at(log, session, entry, history);
      // A history that has kept its opening may instead be an edit of an earlier place that ends
      // alike. It is one if all of it, up to its last reply, is the session's.
      if (found && (!trimmed || found->heard >= trimmed->heard)) {
        return std::move(*found);
      }
      if (!trimmed) {
        trimmed = match_trimmed(log, session, entry, history);
      }
      const auto& exchange = std::get<Exchanged>(entry.event);
      if (trimmed && (found || exchange.opening != history.exchange.opening)) {
        return std::move(*trimmed);
      }
    }
    last = first - 1;
  }
  return trimmed.value_or(ChatMatch());
}

std::optional<ChatMatch> match_latest(const Log& log, const Session& session,
                                      const ChatHistory& history) {
  if (session.conversation.exchanged_at == 0) {
    return std::nullopt;
  }
  const Entry entry = entry_at(log, session.conversation.exchanged_at);
  std::optional<ChatMatch> match = match_at(log, session, entry, history);
  return match ? std::move(match) : match_trimmed(log, session, entry, history);
}

bool has_had_messages(const Log& log, const ChatHistory& history) {
  std::vector<std::string_view> sought;
  for (std::size_t place = after_last_reply(history); place > 0; --place) {
    if (const auto* added = line_at<MessageAdded>(history, place - 1)) {
      sought.push_back(trim(added->text));
    }
  }
  auto next = sought.begin();
  for (Seq last = log.head.seq, length = 64; last > 0 && next != sought.end(); length *= 2) {
    const Seq first = last - std::min(last, length) + 1;
    std::vector<std::string> heard;
    const auto keep = [&](const Entry& entry, std::size_t) {
      const auto* added = std::get_if<MessageAdded>(&entry.event);
      heard.push_back(added != nullptr ? added->text : std::get<Answered>(entry.event).text);
      return true;
    };
    scan(log, {first, last}, keep, {MessageAdded::type, Answered::type});
    // A front end may have added retrieved text to a message.
    for (const std::string& text : heard | std::views::reverse) {
      if (next != sought.end() && text.find(*next) != std::string::npos) {
        ++next;
      }
    }
    last = first - 1;
  }
  return next == sought.end();
}

}  // namespace perdure
