#pragma once

// Anthropic and Responses reply with a sequence of reasoning, text and calls, and want it back in
// that order. A reply's `opaque` holds the reasoning, and only the places of the text and calls:
//
//   {"pieces": [{"kept": {...}}, {"text": {...}, "from": 0, "to": 9}, {"call": {...}}], "size": 9}

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/models/model.hpp"
#include "support/json.hpp"

namespace perdure {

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
