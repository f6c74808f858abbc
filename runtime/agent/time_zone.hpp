#pragma once

// A time zone's offsets from UTC, by the machine's zoneinfo. A process reads each zone once. Any
// thread may use a TimeZone.

#include <string>

#include <absl/time/time.h>

#include "support/time.hpp"

namespace perdure {

class TimeZone {
 public:
  // Throws bad input for all but UTC and the names of the IANA's database. It may read a file.
  explicit TimeZone(const std::string& name);

  [[nodiscard]] Milliseconds offset_at(Milliseconds moment) const;

  // The first moment after this one at which the offset may change; INT64_MAX if there is none.
  [[nodiscard]] Milliseconds next_jump(Milliseconds moment) const;

 private:
  absl::TimeZone zone_;
};

}  // namespace perdure
