#pragma once

// What can be kept of folded turns without a model: a line about each, and their identifiers. The
// functions change nothing but the Digest that they are given.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "runtime/context/tally.hpp"

namespace perdure {

// Adds turns that are leaving the prompt.
void add_to_digest(Digest& digest, const Session& session, std::span<const Turn> turns);

// It loses a point for every few turns between it and `latest`, up to a bound.
[[nodiscard]] int aged_importance(const Extract& extract, int latest);

// Drops the extracts of turns whose calls all went well, but for those among the latest `turns`
// whose replies are not in `listed`. What matters of the others is their identifiers.
void drop_routine_extracts(Digest& digest, int turns, std::span<const Seq> listed);

// Each drops what matters least until its text is estimated at no more than `tokens`.
void trim_extracts(Digest& digest, std::size_t tokens);
void trim_ledger(Digest& digest, std::size_t tokens);

[[nodiscard]] std::string describe_extracts(const Digest& digest);

}  // namespace perdure
