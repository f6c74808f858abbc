#pragma once

// What happens in simulations: counted always, and told on standard output if asked.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace perdure::sim {

// The faults, moves and rarer events that a long run has to meet.
[[nodiscard]] std::span<const std::string_view> counted_kinds();

struct Chronicle {
  std::array<std::uint64_t, 128> counts{};  // In the order of counted_kinds().
  std::uint64_t fingerprint = 0;            // Of all that was committed and requested.
  bool traces = false;
};

inline Chronicle chronicle;

// These take one of counted_kinds(), and the second also traces it.
void count_one(std::string_view kind);
void happened(std::string_view kind, std::string_view detail = {});

// For the types of events, of which only some are counted.
void count_if_listed(std::string_view kind);

void trace(std::string_view what, std::string_view detail = {});

// Says what does not hold, and aborts. An exception would have to pass through the runtime, whose
// handling of failures is itself on trial.
[[noreturn]] void broken(std::string_view rule, std::string_view detail = {});

// A rule that is part of a promise starts with its number.
inline void require(bool kept, std::string_view rule, std::string_view detail = {}) {
  if (!kept) {
    broken(rule, detail);
  }
}

}  // namespace perdure::sim
