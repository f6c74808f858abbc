#pragma once

// Transcripts of whole conversations, which runtime/transcripts reads, and recordings of a model's
// replies. The caller reads and writes the files; nothing here does I/O.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/models/model.hpp"
#include "state/events.hpp"
#include "support/json.hpp"

namespace perdure {

// Starts the output of a call that was not run, by which a transcript still tells its outcome.
inline constexpr std::string_view not_run_outcome = "Error: not run: ";

// A result names its call by the model's id. A call may lack one.
using Line = std::variant<MessageAdded, ModelReplied, CallFinished>;

struct Transcript {
  std::string role;
  std::vector<Tool> tools;  // Only their names, descriptions and parameters.
  std::vector<Line> lines;
  Json::Array originals;  // Those that make up the role, and then one for each line.
};

inline constexpr std::size_t max_transcript_bytes = std::size_t{256} << 20U;

// The `origin` of a reply that was imported.
inline constexpr std::string_view transcript_origin = "transcript";

// Refuses the `content` of a message if its words or calls would be passed over in silence.
[[nodiscard]] Refusal check_chat_content(const Json& content);

// Spells events as OpenAI chat messages. It must be given them in order.
class MessageSpeller {
 public:
  // Null for an event that is no message.
  [[nodiscard]] Json message_for(const Event& event);

 private:
  std::map<std::string, std::string> ids_;  // Those of the last reply's calls, by ours.
};

// A recording is JSON Lines: line N is turn N's reply, as an OpenAI assistant message.
// Throws bad input that names a line which is not a message.
[[nodiscard]] std::unique_ptr<Model> replay_model(const AgentFile& recording, EventLoop& loop);

// With its line end.
[[nodiscard]] std::string recording_line(const ModelReplied& reply);

}  // namespace perdure
