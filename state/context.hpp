#pragma once

// What the prompt shows of a session, and what is known about its size.

#include <cstddef>
#include <vector>

#include "state/window.hpp"

namespace perdure {

struct Weighing {
  Weight weight = unit_weight;
  bool current = false;  // It is of the part's present text.
  bool operator==(const Weighing&) const = default;
};

// All that is known about sizes in tokens, besides the weights that replies carry.
struct TokenAccounting {
  Calibration calibration;
  Weighing role;
  Weighing notes;
  Weighing fresh;
  bool probed = false;  // This owner has asked the server for its window.
  std::size_t server_window = 0;
  std::size_t stated_window = 0;  // In an overflow error.
  std::size_t ceiling = 0;
  int overflows = 0;                 // Since the last reply.
  std::size_t largest_accepted = 0;  // The size of the largest request that got a reply.
  std::size_t suspect = 0;           // That of the last refused one, if `ceiling` rests on a guess.
  bool operator==(const TokenAccounting&) const = default;
};

// Where a session stands with its long-term notes.
struct MemoryState {
  bool consulted = false;    // Since the last user message.
  std::vector<Seq> unnoted;  // The latest messages that are to become notes once they are answered.
  Seq after = 0;             // The notes up to here are a parent's, or are private to the session.
  bool operator==(const MemoryState&) const = default;
};

struct Context {
  Window window;
  Synopsis synopsis;
  bool summarizing = false;
  bool retrieved = false;  // Since the last user message or gathering.
  TokenAccounting accounting;
  Account account;  // Of the last request.
  MemoryState memory;
  bool operator==(const Context&) const = default;
};

}  // namespace perdure
