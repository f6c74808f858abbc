#pragma once

// What a session has spent, and what its limits count.

#include <cstddef>
#include <cstdint>
#include <string>

#include "state/definition/prices.hpp"
#include "state/definition/seq.hpp"
#include "support/time.hpp"

namespace perdure {

inline constexpr int max_unusable_replies = 3;

// What the limits and the bounded retries count.
struct Counters {
  int turns = 0;             // Since the limit was last renewed.
  int repeats = 0;           // Turns in a row with the same calls and results.
  int reminders = 0;         // Answers given with steps open, since a step was last completed.
  int unusable_replies = 0;  // Replies in a row that were empty or cut off.
  std::int64_t calls = 0;
  int answers = 0;  // Given with no step open. All but the last broke the schema.
  int outages = 0;  // Fallbacks since the last reply.
  int waits = 0;    // The model's sleeps and waits for events.
  // These three are since their limits were last renewed.
  std::size_t tokens = 0;
  Money cost = 0;
  Milliseconds time = 0;
  // Sums of checksums over a turn's calls and results, so the order of finishing does not matter.
  std::uint64_t this_turn = 0;
  std::uint64_t last_turn = 0;
  bool operator==(const Counters&) const = default;
};

inline constexpr Milliseconds one_day = 86'400'000;

// What a session has spent itself within one day, by UTC, as one agent and for one user. `nonce`
// and `since` are the same in every copy of it, and in no other.
struct DailyUsage {
  std::string nonce;
  Seq since = 0;  // Its first event; 0 if nothing was spent.
  Milliseconds first = 0;
  Milliseconds last = 0;
  std::string agent_name;
  std::string user;
  Usage usage;
  bool operator==(const DailyUsage&) const = default;
};

struct Spending {
  Usage total;  // With that of its subagents, and of the history that it was forked from.
  Counters counters;
  DailyUsage daily;  // The latest. The store's catalog has those before it.
  bool operator==(const Spending&) const = default;
};

}  // namespace perdure
