#pragma once

// What a request to a model has used, and what that costs.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace perdure {

// In billionths of a US dollar, or of whatever currency the agent file's prices are in.
using Money = std::int64_t;
inline constexpr Money money_unit = 1'000'000'000;

// The prices of all tokens of a request, and of its reply, if it has more than `above`.
struct PriceTier {
  std::size_t above = 0;
  Money input = 0;
  Money cached = 0;
  Money cache_write = 0;
  Money output = 0;
  bool operator==(const PriceTier&) const = default;
};

// For a million tokens.
struct Prices {
  Money input = 0;
  Money cached = 0;
  Money cache_write = 0;
  Money output = 0;
  std::vector<PriceTier> tiers;  // In rising order.
  bool operator==(const Prices&) const = default;
};

struct Usage {
  std::size_t input = 0;  // With those read from the cache, and those written to it.
  std::size_t cached = 0;
  std::size_t output = 0;
  std::size_t written = 0;  // To the cache.
  Money cost = 0;
  bool operator==(const Usage&) const = default;
};

[[nodiscard]] Usage operator+(Usage a, Usage b);

// The prices of a request of `input` tokens.
[[nodiscard]] PriceTier tier_for(const Prices& prices, std::size_t input);

// Of one request, as its size decides the tier.
[[nodiscard]] Money cost_of(const Usage& usage, const Prices& prices);

// As a decimal number.
[[nodiscard]] std::string format_money(Money amount);

}  // namespace perdure
