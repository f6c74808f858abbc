#pragma once

// Puts a reply together from what a stream says of it, and takes it apart again for the next
// request. The functions are pure.

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/context/prompt.hpp"
#include "runtime/models/protocols/outcome.hpp"
#include "state/conversation.hpp"
#include "support/json.hpp"

namespace perdure {

// Gateways often say a call again within one reply: whole at the end of its stream, under a new
// index, or as ever longer snapshots. It is still one call, and running it twice could pay twice.
// This joins the fragments of one call's arguments.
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

// Anthropic and Responses reply with a sequence of reasoning, text and calls, and want it back in
// that order. A reply's `opaque` holds the reasoning, and only the places of the text and calls:
//
//   {"pieces": [{"kept": {...}}, {"text": {...}, "from": 0, "to": 9}, {"call": {...}}], "size": 9}
struct Piece {
  enum class Kind { kept, text, call };
  Kind kind = Kind::kept;
  Json fields;  // All of a kept piece. For the others, what has to go back with them, if anything.
  std::string text;
  ProposedCall call;
};

// Gives `reply` its text, with `separator` between the pieces of it, its calls and its `opaque`.
// A call that is stated twice under one id is given once.
[[nodiscard]] ModelOutcome with_pieces(ModelReplied reply, const std::vector<Piece>& pieces,
                                       std::string_view separator);

// The exchange's reply as it is to be sent to `origin`: with no blank text, and with no reasoning
// that is another's or that nothing follows. Each call's `id` is valid and not yet in `ids`.
[[nodiscard]] std::vector<Piece> pieces_for(const Exchange& exchange, const std::string& origin,
                                            std::set<std::string>& ids);

}  // namespace perdure
