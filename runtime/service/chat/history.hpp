#pragma once

// A Chat Completions client sends its whole history each time. This gives a session what is new in
// it.

#include <string>
#include <vector>

#include "runtime/host/fleet.hpp"

namespace perdure {

struct ChatHistory {
  std::vector<Line> lines;          // Without the system messages at the start.
  std::vector<std::string> hashes;  // Of the first N lines, from 0.
  Input input;                      // The agent, the variables and what the client adds.
  std::string request;              // A hash of all that.
};

[[nodiscard]] ChatHistory chat_history(std::vector<Line> lines, Input input);

struct ChatExchange {
  std::string id;
  Seq exchange = 0;
};

// Records what is new and runs the session, or a fork of it if the history was edited. Throws an
// `owned` Error if the session is busy with another request.
[[nodiscard]] ChatExchange submit(const OpenStore& storage, Fleet& fleet, const std::string& id,
                                  const ChatHistory& history);

}  // namespace perdure
