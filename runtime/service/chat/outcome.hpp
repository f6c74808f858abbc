#pragma once

// What a session has for a chat client. This only reads the store, and throws what that does.

#include <string>
#include <vector>

#include "checkpoints/reader.hpp"

namespace perdure {

struct ChatOutcome {
  enum class Kind {
    nothing,  // The session runs, has failed, or waits for someone else.
    answer,
    question,  // Of ask_user, or of an MCP server. The next message answers it.
    calls,     // Of the client's own tools.
  };
  Kind kind = Kind::nothing;
  std::string text;
  std::vector<Call> calls;           // The question, or those calls under the client's names.
  std::vector<Call> in_doubt;        // When the answer was given.
  bool is_cut_off = false;           // At the client's own max_tokens.
  int turn = 0;                      // Of the answer.
  Usage usage;                       // Of all turns since the request.
  bool made_calls = false;           // Since the answer before the request.
  std::vector<std::string> answers;  // What questions were answered with, by any way in.
};

// The first answer since the Exchanged event `exchange`. Without one, the session as it stands.
[[nodiscard]] ChatOutcome outcome_of(const Log& log, const Entry& exchange);

// What a session that has stopped has for the client, with no usage. `last` is its latest reply.
[[nodiscard]] ChatOutcome outcome_at(const Session& session, const ModelReplied& last);

// The id of the call that a reply in a client's history hands out or asks for; empty if none.
[[nodiscard]] std::string call_behind(const ModelReplied& reply);

}  // namespace perdure
