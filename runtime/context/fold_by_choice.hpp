#pragma once

// When a request fits as it is: whether to fold all the same, which breaks the provider's cache.

#include <optional>

#include "runtime/context/packing.hpp"

namespace perdure {

inline constexpr std::size_t uncached_price = 10;  // In cached tokens.
inline constexpr std::size_t output_price = 4;     // In uncached input tokens.

// A fold or the start of a summary, if one is due or pays.
[[nodiscard]] std::optional<Event> fold_by_choice(const Packing& p);

}  // namespace perdure
