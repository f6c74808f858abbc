#pragma once

// Plays a conversation through the packer in memory, to measure a policy without a model.

#include <cstddef>
#include <vector>

#include "runtime/models/transcript.hpp"

namespace perdure {

// Sizes are estimated tokens, and costs are in uncached input tokens.
struct Rehearsal {
  double tokens = 0;
  double cost = 0;          // A prefix that is shared with the last request costs a tenth.
  double summary_cost = 0;  // What a model's summaries of the folded turns would add.
  std::size_t calls = 0;
  std::size_t blind_calls = 0;  // They use an earlier identifier that their request did not hold.
  std::size_t folds = 0;
  std::vector<std::size_t> turn_sizes;  // Of the turns as they first appeared.
};

// The agent's tools and role are replaced by the transcript's. Throws bad input if a request cannot
// fit.
[[nodiscard]] Rehearsal rehearse(const Transcript& transcript, Agent agent);

}  // namespace perdure
