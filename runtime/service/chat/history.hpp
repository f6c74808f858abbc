#pragma once

// A chat client sends its whole history with each request. It is compared with a session by its
// dialogue alone: the messages and the answers. Calls and results are left out, because their ids
// say which they are, and because a client that starts over no longer has them.

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/service/chat/bookmark.hpp"
#include "runtime/service/decisions.hpp"

namespace perdure {

// A client's answer to one of a round's pending decisions.
struct ChatVerdict {
  Bookmark round;
  DecisionKind kind = DecisionKind::approval;
  std::string decision;     // Its id.
  std::optional<bool> yes;  // As in Verdict. Nothing leaves it open.
  std::string text;
};

struct ChatHistory {
  // Without the system messages at the start. There is at least one, unless they follow a round.
  std::vector<Line> lines;
  Settings settings;                // The agent, the variables and what the client adds.
  std::vector<std::string> hashes;  // Of the first N lines, from 0, with the calls.
  std::unordered_map<std::string, std::size_t>
      places;                       // For the hashes in Exchanged, the lines they cover.
  Exchanged exchange;               // What records this request.
  std::optional<Bookmark> follows;  // If set, the lines are only those that come after that round.
  std::vector<ChatVerdict> verdicts;  // They are recorded with the request.
  // The request that got the last reply, as its Exchanged event has it if the client has kept all:
  // `history` and `newest`. Each is empty if the lines lack what it is made from.
  Exchanged answered;
};

[[nodiscard]] ChatHistory chat_history(std::vector<Line> lines, Settings settings,
                                       std::optional<Bookmark> follows = {});

// The first line from `place` on that is part of the dialogue, or else the number of lines.
[[nodiscard]] std::size_t next_in_dialogue(const ChatHistory& history, std::size_t place);

// The place after the last line that is a model's reply, or 0.
[[nodiscard]] std::size_t after_last_reply(const ChatHistory& history);

// Null unless there is such a line, and it is a T.
template <class T>
[[nodiscard]] const T* line_at(const ChatHistory& history, std::size_t place) {
  return place < history.lines.size() ? std::get_if<T>(&history.lines[place]) : nullptr;
}

}  // namespace perdure
