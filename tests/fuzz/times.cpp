// An input is a cron line or a length of time. Its checksum picks a zone and a moment.

#include <array>
#include <optional>
#include <string>

#include "runtime/agent/cron.hpp"
#include "support/duration.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {

void fuzz(std::string_view input) {
  const std::string line(trim(input));
  if (const std::optional<Milliseconds> length = parse_duration(line)) {
    PERDURE_CHECK(*length >= 0 && *length <= longest_duration);
    PERDURE_CHECK(parse_duration(spell_duration(*length)) == length);
  }

  // These put the clock forward by an hour, by half of one, and by a whole day.
  constexpr std::array zones = {"UTC", "Europe/Oslo", "Australia/Lord_Howe", "Pacific/Apia"};
  constexpr Milliseconds year_2010 = 1'262'304'000'000;
  const auto chance = checksum(input);
  std::optional<Cron> cron;
  if (is_refused(Error::Kind::bad_input,
                 [&] { cron.emplace(line, zones.at(chance % zones.size())); }) ||
      !cron) {
    return;
  }
  Milliseconds moment = year_2010 + (static_cast<Milliseconds>(chance % 1'000'000'007) * 1000);
  for (int firings = 0; firings < 20; ++firings) {
    const Milliseconds next = cron->next_after(moment);
    PERDURE_CHECK(next > moment && cron->latest_between(moment, next) == next);
    PERDURE_CHECK(!cron->latest_between(moment, next - 1));
    moment = next;
  }
}

}  // namespace perdure
