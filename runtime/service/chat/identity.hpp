#pragma once

// Which session a chat request is for. One that does not name it reaches an existing session only
// by something that a stranger cannot guess, or under the name of that session's user.

#include <string>

#include "runtime/service/chat/history.hpp"

namespace perdure {

// What a request says of itself. Each text may be empty.
struct ChatSender {
  std::string session;
  std::string user;
  bool is_retry = false;
};

struct ChatTarget {
  std::string id;
  // These two are for a session that does not exist yet.
  std::string nonce;
  std::string resembles;
  std::string root;  // The session that the chat began as. Its branches are named after it.
};

// The branch of `target` that parts from it where the history has the hash `parting`. The same
// history gives the same id, so a later request finds the branch again.
[[nodiscard]] ChatTarget branch_of(const ChatTarget& target, const std::string& parting);

// It only reads the store.
[[nodiscard]] ChatTarget choose_session(const Requester& who, const ChatSender& sender,
                                        const ChatHistory& history);

}  // namespace perdure
