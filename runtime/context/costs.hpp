#pragma once

// What requests, folds and summaries cost, given a model's prices and the state of its provider's
// cache. The functions are pure: the time is that of the session's last event.

#include <cstddef>

#include "runtime/context/folds.hpp"

namespace perdure {

// The prices of a token, in plain input tokens. The defaults are those of most hosted models.
struct Rates {
  double read = 0.1;    // From the cache.
  double write = 1.25;  // To the cache, as all new input is.
  double output = 5;
};

// For a request of `tokens`. A free model gets the defaults, since its work still takes time.
[[nodiscard]] Rates rates_of(const ModelSettings& model, std::size_t tokens);

// The input of a request of `tokens`, of which `cached` are read from the cache.
[[nodiscard]] double input_cost(const Rates& rates, std::size_t tokens, std::size_t cached);

// How much of the next request the provider's cache holds. None of it, once that has gone cold.
[[nodiscard]] std::size_t cached_tokens(const Packing& p);

// Whether the cache holds all of the last request, and the next one extends that.
[[nodiscard]] bool is_cache_warm(const Packing& p);

// Whether a summary of the oldest `count` turns can be asked for at the end of the cached prefix,
// and costs less there than in a request of its own.
[[nodiscard]] bool summarizes_on_prefix(const Packing& p, std::size_t count);

// What such a summary costs, in input tokens of the agent's model, if it is also given `folded`
// tokens of turns that have left the prompt.
[[nodiscard]] double summary_cost(const Packing& p, std::size_t count, std::size_t folded = 0);

// Whether to fold the oldest `count` turns now, although the request would fit with them. With
// `with_summary`, a summary of them is part of the price.
[[nodiscard]] bool fold_pays(const Packing& p, std::size_t count, bool with_summary);

}  // namespace perdure
