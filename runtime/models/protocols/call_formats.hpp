#pragma once

// The formats in which open models write their calls. The functions are pure, and take time in
// proportion to the text.

#include <string_view>
#include <vector>

#include "state/conversation.hpp"

namespace perdure {

// Whether `text` starts as a call does, or could once it is longer. Away from the start of a line,
// only a tag counts.
[[nodiscard]] bool may_start_call(std::string_view text, bool starts_line);

struct WrittenCalls {
  // A format that has no types gives every argument as a string. Arguments that do not parse are
  // given as they are, so that the model is told what is wrong with them.
  std::vector<ProposedCall> calls;
  std::string_view rest;   // The text after them.
  bool is_tagged = false;  // By a tag such as <tool_call>, and so more than plain JSON or Python.
  bool is_fenced = false;  // As a block of code.
};

// The calls at the start of `text`, if there are any.
[[nodiscard]] WrittenCalls parse_written_calls(std::string_view text);

}  // namespace perdure
