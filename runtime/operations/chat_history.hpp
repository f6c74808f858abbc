#pragma once

// A Chat Completions client sends its whole history each time. This works out what in it is new to
// a session, from the Exchanged events that mark how far the client had been heard.

#include <string>
#include <vector>

#include "runtime/operations/fleet.hpp"

namespace perdure {

struct ChatHistory {
  std::vector<Line> lines;          // Without the system messages at the start.
  std::vector<std::string> hashes;  // Of the first N lines, from 0.
  Input input;                      // The agent, the variables and what the client adds.
  std::string request;              // A hash of all that.
};

[[nodiscard]] ChatHistory chat_history(std::vector<Line> lines, Input input);

// What the session did about one request.
struct ChatOutcome {
  ModelReplied reply;  // The last, with only the calls that wait for the client.
  int turn = 0;

  Usage usage;            // Of all turns.
  bool complete = false;  // It has an answer, or needs nothing but the client's results.
  bool ran_tools = false;
  bool is_question = false;  // The text is that of ask_user, and the next message is the answer.
};

struct ChatPlace {
  std::string id;
  Seq exchange = 0;
};

// Records what is new and runs the session, or a fork of it if the history was edited. Throws an
// `owned` Error if the session is busy with another request.
[[nodiscard]] ChatPlace submit(const Place& place, Fleet& fleet, const std::string& id,
                               const ChatHistory& history);

[[nodiscard]] ChatOutcome outcome_at(const Log& log, Seq exchange);

}  // namespace perdure
