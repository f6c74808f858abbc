#pragma once

// A conversation in OpenAI's chat format: a JSON array of messages, an object with `messages` and
// perhaps `tools`, or JSON Lines.

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "state/events.hpp"
#include "support/json.hpp"

namespace perdure {

// A result names its call by the model's id. A call may lack one.
using Line = std::variant<MessageAdded, ModelReplied, CallFinished>;

struct Transcript {
  std::string role;
  std::vector<Tool> tools;  // Only their names, descriptions and parameters.
  std::vector<Line> lines;
  Json::Array originals;  // Those that make up the role, and then one for each line.
};

inline constexpr std::string_view transcript_origin = "transcript";
inline constexpr std::size_t max_transcript_bytes = std::size_t{256} << 20U;

// Refuses the `content` of a message if its words or calls would be passed over in silence.
[[nodiscard]] Refusal check_content(const Json& content);

// Throws bad input that names the message at fault.
[[nodiscard]] Transcript parse_transcript(std::string_view text, const std::string& name);
[[nodiscard]] Transcript transcript_of(const Json& document, const std::string& name);

// Spells events as OpenAI chat messages. It must be given them in order.
class MessageSpeller {
 public:
  // Null for an event that is no message.
  [[nodiscard]] Json message_for(const Event& event);

 private:
  std::map<std::string, std::string> ids_;  // Those of the last reply's calls, by ours.
};

}  // namespace perdure
