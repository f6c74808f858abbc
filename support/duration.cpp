#include "support/duration.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "support/text.hpp"

namespace perdure {
namespace {

struct Unit {
  std::string_view name;
  Milliseconds length;
};

constexpr std::array<Unit, 6> time_units = {{{"w", 604'800'000},
                                             {"d", 86'400'000},
                                             {"h", 3'600'000},
                                             {"m", 60'000},
                                             {"s", 1000},
                                             {"ms", 1}}};

// Nothing above zero is rounded to zero, which often stands for no limit.
std::optional<Milliseconds> in_range(double length) {
  if (length >= 0 && length <= static_cast<double>(longest_duration)) {
    return std::max<Milliseconds>(std::llround(length), length > 0 ? 1 : 0);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Milliseconds> parse_duration(std::string_view text) {
  double total = 0;
  bool is_first = true;
  for (text = trim(text); is_first || !text.empty(); is_first = false) {
    double count = 0;
    const auto [end, error] =
        std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
    const std::string_view rest(end, text.end());
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789"));
    const auto* const unit =
        std::ranges::find(time_units, is_first && rest.empty() ? "s" : trim(name), &Unit::name);
    if (error != std::errc() || count < 0 || unit == time_units.end()) {
      return std::nullopt;
    }
    total += count * static_cast<double>(unit->length);
    text = rest.substr(name.size());
  }
  return in_range(total);
}

std::optional<Milliseconds> duration_in(const Json& value) {
  return value.is_string() ? parse_duration(value.text())
                           : in_range(value.number().value_or(-1) * 1000);
}

std::string spell_duration(Milliseconds length) {
  std::string text;
  for (const Unit& unit : std::span(time_units).subspan(1)) {
    if (length >= unit.length) {
      text.append(std::to_string(length / unit.length)).append(unit.name);
      length %= unit.length;
    }
  }
  return text.empty() ? "0s" : text;
}

}  // namespace perdure
