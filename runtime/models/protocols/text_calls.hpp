#pragma once

// Calls that a server has left in a reply's text, because it does not parse its model's format.
// This decides whether a reply makes a call or only speaks of one. Nothing here does I/O.

#include <cstddef>
#include <span>
#include <string_view>

#include "state/definition/agent.hpp"
#include "state/window.hpp"

namespace perdure {

// Looks for the start of a call in a text that may still grow. It passes over code and quoted
// lines.
class CallFinder {
 public:
  // The first place at which a call may begin, or else the size. Each `text` must extend the one
  // before.
  [[nodiscard]] std::size_t find(std::string_view text);

 private:
  std::size_t at_ = 0;
  char before_ = '\n';  // The last character that is no blank.
  bool has_words_ = false;
  bool in_code_ = false;
  bool in_quote_ = false;
};

// For a complete reply without calls. If its text is calls and nothing else, they become its calls.
// If it has one beside other words, and not set off as a quotation, the reply is `unclear`, though
// not twice in a row. A call that is a copy of a result in `seen` is a quotation.
void read_calls_in_text(ModelReplied& reply, const Agent& agent,
                        std::span<const Message> seen = {});

}  // namespace perdure
