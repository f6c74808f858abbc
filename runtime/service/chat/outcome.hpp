#pragma once

#include "checkpoints/reader.hpp"

namespace perdure {

// What the session did about one request.
struct ChatOutcome {
  ModelReplied reply;  // The last, with only the calls that wait for the client.
  int turn = 0;
  Usage usage;            // Of all turns.
  bool complete = false;  // It has an answer, or needs nothing but the client's results.
  bool ran_tools = false;
  bool is_question = false;  // The text is that of ask_user, and the next message is the answer.
  // The replies before this one that were answered some other way than by a request, and with what.
  std::vector<ModelReplied> overtaken;
  std::vector<Answered> answers;
};

// `exchange` is the seq of that request's Exchanged event.
[[nodiscard]] ChatOutcome outcome_at(const Log& log, Seq exchange);

// Whether a tool ran between the last answer before `exchange` and it.
[[nodiscard]] bool ran_tools_before(const Log& log, Seq exchange);

// Whether it is a call of one of the client's own tools, and waits for the client's result.
[[nodiscard]] bool awaits_client(const Session& session, const Call& call);

}  // namespace perdure
