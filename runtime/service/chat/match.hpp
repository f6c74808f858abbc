#pragma once

// Where a client's history stands to a session, by the Exchanged events that mark how far the
// client had been heard.

#include <cstddef>
#include <vector>

#include "checkpoints/reader.hpp"
#include "runtime/service/chat/history.hpp"

namespace perdure {

struct ChatMatch {
  enum class Kind { same, continued, edited };
  Kind kind = Kind::edited;
  Seq exchange = 0;       // For an edit, the last before it that ended in an answer, if any.
  std::size_t heard = 0;  // The lines that the session has up to there.
  int turn = 0;
  bool lacks_reply = false;       // The client never got ours.
  std::vector<Answered> answers;  // Those that the session has had since that exchange.
};

[[nodiscard]] ChatMatch match_history(const Log& log, const Session& session,
                                      const ChatHistory& history);

}  // namespace perdure
