#pragma once

// A thread is a chat whose client names the session, and gives each message an id. So no history
// has to be matched: a message whose id the session has had is not new, and its reply is told
// again.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/decisions.hpp"
#include "runtime/service/steering.hpp"

namespace perdure {

struct ThreadMessage {
  std::string id;
  std::string text;
  std::vector<Image> images;
};

struct ThreadRequest {
  std::string agent;
  std::string session;
  Variables variables;                  // They count only for a session that is new.
  std::vector<Verdict> verdicts;        // They are carried out first.
  std::vector<ThreadMessage> messages;  // The client's latest user messages with no reply between.
  bool has_reply = false;               // The client has some of a reply to those.
  bool retries = false;                 // A reply that has failed, or met a limit, is taken up.
};

// Where the reply to a message is in its session's log.
struct ThreadPlace {
  std::string message;  // Empty for the whole thread.
  Seq after = 0;
  bool is_ahead =
      false;  // The message has yet to reach the conversation, and the reply follows it.
};

struct ThreadTurn {
  Accepted accepted;
  ThreadPlace place;
};

// Sends those of the messages that are new, as one. That is bad input while an approval or an
// answer is awaited. Nothing if there is neither a session nor a message.
[[nodiscard]] std::optional<ThreadTurn> continue_thread(const Requester& who,
                                                        const ThreadRequest& request);

// Nothing if the session has no message, is absent, or is another user's.
[[nodiscard]] std::optional<ThreadPlace> latest_reply(const Requester& who,
                                                      const std::string& agent,
                                                      const std::string& session);

// For what has no id from a client, and is at this event.
[[nodiscard]] std::string id_at(const std::string& session, Seq seq);

// The id of the user's message at `seq`, which has this metadata.
[[nodiscard]] std::string id_of_message(const std::string& session, Seq seq,
                                        const std::string& metadata);

}  // namespace perdure
