#include "state/definition/prices.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace perdure {
namespace {

// Counts come from servers, so a sum stops far below overflow.
constexpr Money most_money = INT64_MAX / 4;

}  // namespace

Usage operator+(Usage a, Usage b) {
  return {a.input + b.input, a.cached + b.cached, a.output + b.output, a.written + b.written,
          std::clamp<Money>(a.cost, 0, most_money) + std::clamp<Money>(b.cost, 0, most_money)};
}

PriceTier tier_for(const Prices& prices, std::size_t input) {
  PriceTier found{0, prices.input, prices.cached, prices.cache_write, prices.output};
  for (const PriceTier& tier : prices.tiers) {
    if (input > tier.above) {
      found = tier;
    }
  }
  return found;
}

Money cost_of(const Usage& usage, const Prices& prices) {
  const auto price = [](std::size_t tokens, Money a_million) {
    return static_cast<double>(tokens) * static_cast<double>(a_million) / 1e6;
  };
  const std::size_t plain = usage.input - std::min(usage.input, usage.cached + usage.written);
  const PriceTier tier = tier_for(prices, usage.input);
  const double cost = price(plain, tier.input) + price(usage.cached, tier.cached) +
                      price(usage.written, tier.cache_write) + price(usage.output, tier.output);
  return std::llround(std::min(cost, static_cast<double>(most_money)));
}

std::string format_money(Money amount) {
  std::string digits = fmt::format("{}.{:09}", amount / money_unit, std::abs(amount % money_unit));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits.ends_with('.') ? digits.substr(0, digits.size() - 1) : digits;
}

}  // namespace perdure
