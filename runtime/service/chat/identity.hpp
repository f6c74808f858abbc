#pragma once

// Which session a chat request is for. It reaches only the sessions of its user, and without a user
// only those that have none. Among those, it has to name the session, or have something that a
// stranger cannot guess.

#include <string>

#include "runtime/service/chat/history.hpp"

namespace perdure {

// What a request says of itself. Its user is among the variables of its history.
struct ChatSender {
  std::string session;  // May be empty.
  bool is_retry = false;
  std::optional<Bookmark> clue;  // From the id of an item that it has sent back.
};

struct ChatTarget {
  std::string id;
  // These two are for a session that does not exist yet.
  std::string nonce;
  std::string resembles;
  std::string root;  // The session that the chat began as. Its branches are named after it.
  std::vector<std::string> marks;  // By which the chat's next request finds the session.
};

// The branch of `target` that parts from it where the history has the hash `parting`. The same
// history gives the same id, so a later request finds the branch again.
[[nodiscard]] ChatTarget branch_of(const ChatTarget& target, const std::string& parting);

// It only reads the store. Throws bad input if the history follows a round that is not its user's.
[[nodiscard]] ChatTarget choose_session(const Requester& who, const ChatSender& sender,
                                        const ChatHistory& history);

}  // namespace perdure
