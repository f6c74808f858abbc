#include "runtime/models/backoff.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// One reply must not bar every session of a server for longer, even if it asks for that.
constexpr Milliseconds longest_hold = 15 * 60'000;
constexpr double longest_wait = 365 * 86'400'000.0;
// The line's second request follows the first by this much, and the n-th by the root of n times it.
constexpr double first_gap = 700;
constexpr std::size_t most_text_searched = 8192;

double random_fraction() { return static_cast<double>(checksum(random_name(8)) % 1024) / 1024; }

// The milliseconds in a unit of time, which this takes off the front of `text`; 0 if there is none.
double take_unit(std::string_view& text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr std::array units = {Unit{"ms", 1},       Unit{"millisecond", 1}, Unit{"s", 1e3},
                                Unit{"sec", 1e3},    Unit{"second", 1e3},    Unit{"m", 60e3},
                                Unit{"min", 60e3},   Unit{"minute", 60e3},   Unit{"h", 3600e3},
                                Unit{"hour", 3600e3}};
  const std::string_view word =
      text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  text.remove_prefix(word.size());
  const auto* found = std::ranges::find_if(units, [&](const Unit& unit) {
    return word == unit.first ||
           (word.ends_with('s') && word.substr(0, word.size() - 1) == unit.first);
  });
  return found == units.end() ? 0 : found->second;
}

// Reads such as "20ms", "1m30.5s" or "6 seconds" from the front of a text in lower case.
std::optional<Milliseconds> leading_duration(std::string_view text) {
  std::optional<double> total;
  for (;;) {
    text = trim(text);
    double number = 0;
    const auto [end, error] =
        std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
    text = trim({end, text.end()});
    const double unit = error == std::errc() && number >= 0 ? take_unit(text) : 0;
    if (unit == 0) {
      return total ? std::optional(std::llround(std::min(*total, longest_wait))) : std::nullopt;
    }
    total = total.value_or(0) + (number * unit);
  }
}

// Gemini has a field for it. OpenAI, Groq and Azure say it in a sentence.
std::optional<Milliseconds> wait_in_text(std::string_view original) {
  const std::string text = fold_case(original.substr(0, most_text_searched));
  std::optional<Milliseconds> longest;
  for (const std::string_view lead :
       {"\"retrydelay\"", "retry in", "retry after", "again in", "again after"}) {
    if (const std::size_t at = text.find(lead); at != std::string::npos) {
      const std::size_t start =
          std::min(text.find_first_not_of(" :\"", at + lead.size()), text.size());
      longest = std::max(longest, leading_duration(std::string_view(text).substr(start)));
    }
  }
  return longest;
}

// OpenAI and Groq say when each of their two limits is renewed.
std::optional<Milliseconds> wait_for_spent_limit(const HttpResponse& response) {
  std::optional<Milliseconds> longest;
  for (const std::string limit : {"requests", "tokens"}) {
    if (header_value(response, "x-ratelimit-remaining-" + limit) == "0") {
      longest =
          std::max(longest, leading_duration(header_value(response, "x-ratelimit-reset-" + limit)));
    }
  }
  return longest;
}

}  // namespace

std::optional<Milliseconds> asked_wait(const HttpResponse& response, std::string_view message) {
  if (const std::optional<Milliseconds> wait = retry_after(response)) {
    return wait;
  }
  // The body of a stream holds what the model wrote, which is not the service's word.
  const std::optional<Milliseconds> stated = std::max(
      wait_in_text(message), wait_in_text(response.status / 100 == 2 ? "" : response.body));
  return stated || response.status != 429 ? stated : wait_for_spent_limit(response);
}

Milliseconds backoff_delay(int failures) {
  const double full = std::min(std::ldexp(500, std::clamp(failures - 1, 0, 6)), 30'000.0);
  return std::llround(full * (1 - (random_fraction() / 4)));
}

Milliseconds Backoff::take_turn(Milliseconds now) {
  if (now >= held_until_ || now < failed_at_) {  // The second holds if the clock was set back.
    return 0;
  }
  const double place = in_line_++ + (random_fraction() / 4);
  return held_until_ - now + std::llround(first_gap * std::sqrt(place));
}

void Backoff::note_failure(std::string message, Milliseconds sent_at, Milliseconds now,
                           std::optional<Milliseconds> asked) {
  if (now < failed_at_) {
    held_until_ = failed_at_ = 0;
  }
  trouble_ = std::move(message);
  if (now >= held_until_) {
    in_line_ = 0;
  }
  Milliseconds hold = std::min(asked.value_or(0), longest_hold);
  if (sent_at >= failed_at_) {
    failed_at_ = now;
    if (++failed_rounds_ > 1 && !asked) {
      hold = backoff_delay(failed_rounds_);
    }
  }
  held_until_ = std::max(held_until_, now + hold);
}

}  // namespace perdure
