#pragma once

// Gateways often say a call again within one reply: whole at the end of its stream, under a new
// index, or as ever longer snapshots. It is still one call, and running it twice could pay twice.

#include <string>
#include <string_view>

#include "state/conversation.hpp"

namespace perdure {

// Joins the fragments of one call's arguments.
class StreamedArguments {
 public:
  void add(std::string_view fragment);

  [[nodiscard]] const std::string& joined() const { return joined_; }

  // All fragments if together they are JSON, and otherwise those since the text last began again.
  [[nodiscard]] const std::string& text() const;

 private:
  std::string joined_;
  std::string latest_;
};

// For two statements that may be of one call, as they have one id. If they name one tool, and their
// arguments are equal or one's are the start of the other's, gives `first` the fuller arguments and
// returns true. Otherwise they are two calls, from a server that gives all of them one id.
[[nodiscard]] bool merge_restated(ProposedCall& first, const ProposedCall& again);

}  // namespace perdure
