#pragma once

// The times that a cron line names in a time zone. Any thread may use a Cron.
//
// When the clock is put forward, a time that it skips comes at the jump. When it is put back, a
// time that it repeats comes only the first time. A line whose hour starts with * instead follows
// the clock: it has nothing in the skipped hour, and all its times in both of the repeated ones.

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/agent/time_zone.hpp"
#include "support/error.hpp"
#include "support/time.hpp"

namespace perdure {

class Cron {
 public:
  // Five fields, or six with the seconds first, or a name such as @daily. Throws bad input, also
  // for a line that names no day of any year.
  Cron(const std::string& line, const std::string& zone);

  // The first time that is later than `moment`.
  [[nodiscard]] Milliseconds next_after(Milliseconds moment) const;

  // The last time that is later than `moment` and no later than `now`.
  [[nodiscard]] std::optional<Milliseconds> latest_between(Milliseconds moment,
                                                           Milliseconds now) const;

  // "2027-03-28T03:00:00+02:00"
  [[nodiscard]] std::string local_time(Milliseconds moment) const;

 private:
  using Values = std::bitset<60>;

  // These count on the zone's clock, as if that were UTC.
  [[nodiscard]] bool has_day(std::int64_t day) const;
  [[nodiscard]] Milliseconds first_from(Milliseconds local) const;

  Values seconds_, minutes_, hours_, days_, months_, weekdays_;
  bool follows_clock_ = false;
  bool takes_either_day_ = false;  // Both the day of the month and that of the week are given.
  TimeZone zone_;
};

}  // namespace perdure
