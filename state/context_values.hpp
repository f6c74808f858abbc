#pragma once

// The values with which runtime/context records what it decided, measured and wrote.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "state/definition/seq.hpp"

namespace perdure {

// The true size of a text over its estimated size, in thousandths.
using Weight = std::size_t;
inline constexpr Weight unit_weight = 1000;

// What the provider's usage reports have taught about the estimate.
struct Calibration {
  Weight bias = unit_weight;    // For text that no report has covered yet.
  std::int64_t correction = 0;  // The tokens that no text explains, such as the chat template's.
  std::int64_t role = 0;        // The part of `correction` that was found when the role was new.
  Weight notes = 0;             // Takes the place of `bias` for the notes; 0 until it is known.
  Weight task = 0;              // That of the first message, which outlasts its turn. Likewise.
  bool operator==(const Calibration&) const = default;
};

// A turn in one line, or a quotation of a user's message.
struct Extract {
  Seq ref = 0;
  int turn = 0;
  int importance = 0;  // From 0 to 100.
  std::string text;
  bool operator==(const Extract&) const = default;
};

// What is kept in view of the turns that a policy has folded.
struct Digest {
  std::vector<Extract> extracts;  // In order.
  std::vector<Extract> quotes;    // The user's messages, in order.
  // Identifiers between spaces. The ledger is in order of entry, so that it mostly just grows.
  std::string ledger;
  std::string used;  // Those of them that the user or the model wrote, latest last.
  std::size_t turns = 0;
  std::size_t tokens = 0;
  std::size_t lost = 0;  // The tokens of what was said that no extract, quote or summary holds.
  bool operator==(const Digest&) const = default;
};

struct Topic {
  std::string name;
  std::string facts;
  int ended = 0;  // The turn at which it was found to have ended, or 0.
  bool operator==(const Topic&) const = default;
};

// What a model has written about the history.
struct Synopsis {
  Seq covers = 0;          // No event up to this one is summarized again.
  int last_turn = 0;       // The last that it covers.
  std::vector<Span> gaps;  // Where summarizing failed, so that the extracts have to stay.
  int turn = 0;            // When it was last brought up to date.
  std::vector<Topic> topics;
  std::string recent;
  Seq seen = 0;            // The last event that its writer was shown, if that is after `covers`.
  std::vector<Seq> rules;  // The user's messages that set, change or take back a rule.
  bool operator==(const Synopsis&) const = default;
};

// The first part of a request that differs from the request before it.
enum class Break { none, history, notes, knowledge, role };

// Why a request is what it is. Sizes are in tokens.
struct Account {
  std::string mode;
  std::string reason;
  std::size_t window = 0;
  std::size_t budget = 0;
  std::size_t role = 0;
  std::size_t knowledge = 0;
  std::size_t history = 0;
  std::size_t fixed = 0;  // The task, the pins and the input, which are also counted above.
  Break broke = Break::none;
  std::size_t cached = 0;  // What it shares with the request before it.
  bool operator==(const Account&) const = default;
};

[[nodiscard]] inline std::size_t size_of(const Account& request) {
  return request.role + request.knowledge + request.history;
}

}  // namespace perdure
