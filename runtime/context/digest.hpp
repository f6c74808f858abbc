#pragma once

// What can be kept of folded turns without a model: a line about each, and their identifiers. The
// functions change nothing but the Digest that they are given.

#include <cstddef>
#include <span>
#include <string>

#include "runtime/context/tally.hpp"

namespace perdure {

// From this importance on, a user's message is kept in its own words even beside a summary.
inline constexpr int vital_importance = 75;

// Adds turns that are leaving the prompt.
void add_to_digest(Digest& digest, const Session& session, std::span<const Turn> turns);

// Each drops what matters least until its text is estimated at no more than `tokens`.
void trim_extracts(Digest& digest, std::size_t tokens);
void trim_ledger(Digest& digest, std::size_t tokens);

[[nodiscard]] std::string describe_extracts(const Digest& digest);

}  // namespace perdure
