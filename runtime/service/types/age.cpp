#include "runtime/service/types/age.hpp"

#include <charconv>
#include <map>

#include "support/error.hpp"

namespace perdure {

Milliseconds age_in(std::string_view text) {
  const std::map<std::string_view, Milliseconds> units = {
      {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}, {"w", 604'800'000}};
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const auto unit = units.find({end, text.end()});
  if (error != std::errc() || unit == units.end()) {
    throw bad_input("an age is a number and a unit: 90s, 30m, 12h, 30d or 2w");
  }
  return count * unit->second;
}

}  // namespace perdure
