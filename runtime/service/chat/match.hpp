#pragma once

// Where a client's history stands to a session, by the Exchanged events that mark how far the
// client had been heard. It only reads, from the end of the log back to where the two agree.

#include <cstddef>

#include "runtime/service/chat/history.hpp"
#include "runtime/service/chat/outcome.hpp"

namespace perdure {

struct ChatMatch {
  enum class Kind { same, continued, edited };
  Kind kind = Kind::edited;
  Entry exchange;       // For an edit, the last before it that got an answer. Its seq is 0 if none.
  ChatOutcome outcome;  // Of that exchange.
  std::size_t heard = 0;   // The lines that the session has had.
  bool has_reply = false;  // The last of those is the outcome's answer or question.
};

[[nodiscard]] ChatMatch match_history(const Log& log, const Session& session,
                                      const ChatHistory& history);

// The same, but nothing unless the history fits the session's latest exchange.
[[nodiscard]] std::optional<ChatMatch> match_latest(const Log& log, const Session& session,
                                                    const ChatHistory& history);

// Whether the session has had each message before the history's last reply, in that order. It reads
// back no further than to the first of them.
[[nodiscard]] bool has_had_messages(const Log& log, const ChatHistory& history);

}  // namespace perdure
