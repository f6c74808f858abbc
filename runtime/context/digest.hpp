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

// Whether it is of a turn that only made calls, which all succeeded.
[[nodiscard]] bool is_routine(const Extract& extract);

// It loses a point for every few turns between it and `latest`, up to a bound.
[[nodiscard]] int aged_importance(const Extract& extract, int latest);

// The work context lists the calls with effects of these replies, in so many tokens.
struct ListedEffects {
  std::vector<Seq> replies;
  std::size_t tokens = 0;
};

// Each drops what matters least until its text is estimated at no more than `tokens`. Routine
// extracts share those with the list of effects, and do not repeat it.
void trim_extracts(Digest& digest, std::size_t tokens, const ListedEffects& listed = {});
void trim_ledger(Digest& digest, std::size_t tokens);

[[nodiscard]] std::string describe_extracts(const Digest& digest);

}  // namespace perdure
