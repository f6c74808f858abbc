#pragma once

// Words a round as a Response of OpenAI's. The functions are pure.

#include <string>
#include <vector>

#include "runtime/service/chat/round.hpp"

namespace perdure {

// A response's output is its messages, and then the items that the client has to answer.
struct ResponseOutput {
  std::vector<std::string> texts;
  bool has_answer = false;  // The last of the texts is not said beside a call.
  Json::Array requests;
};

[[nodiscard]] ResponseOutput output_of(const Round& round);

[[nodiscard]] std::string message_id(const Round& round, std::size_t index);
[[nodiscard]] Json text_part(std::string_view text);

// With no content, and whole.
[[nodiscard]] Json message_item(const Round& round, std::size_t index, const char* status);
[[nodiscard]] Json message_item(const Round& round, const ResponseOutput& output,
                                std::size_t index);

// As it was before it had any output, and as it stands. `who` is the one who is told.
[[nodiscard]] Json begun_response(const Round& round);
[[nodiscard]] Json response_object(const Requester& who, const Round& round);

}  // namespace perdure
