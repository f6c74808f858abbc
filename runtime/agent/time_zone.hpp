#pragma once

// A time zone's offsets from UTC. They come from the machine's zoneinfo, which is kept up to date.
// ICU's, which are as old as that library, stand in where the machine has no such zone, and after
// the last jump that its file lists. Any thread may use a TimeZone.

#include <map>
#include <memory>
#include <string>

#include "support/time.hpp"

namespace perdure {

class TimeZone {
 public:
  // Throws bad input for all but the names of the IANA's database. It reads a file.
  explicit TimeZone(const std::string& name);

  [[nodiscard]] Milliseconds offset_at(Milliseconds moment) const;

  // The first moment after this one at which the offset may change; INT64_MAX if there is none.
  [[nodiscard]] Milliseconds next_jump(Milliseconds moment) const;

 private:
  struct Fallback;

  void read_zoneinfo(const std::string& name);

  std::map<Milliseconds, Milliseconds> offsets_;  // By the moment from which each holds.
  Milliseconds listed_until_ = INT64_MIN;
  std::shared_ptr<const Fallback> fallback_;
};

}  // namespace perdure
