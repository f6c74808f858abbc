#include "runtime/agent/time_zone.hpp"

#include <algorithm>
#include <cstdint>

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// The library takes paths and "localtime" too. Abbreviations mislead: EST has no daylight saving.
bool may_be_zone(const std::string& name) {
  const auto is_allowed = [](char c) {
    return is_alphanumeric(c) || c == '/' || c == '_' || c == '-' || c == '+';
  };
  return name == "UTC" || name == "GMT" ||
         (name.size() > 3 && is_upper(name[0]) && std::ranges::all_of(name, is_allowed));
}

}  // namespace

TimeZone::TimeZone(const std::string& name) {
  if (may_be_zone(name) && absl::LoadTimeZone(name, &zone_)) {
    return;
  }
  if (!absl::LoadTimeZone("Etc/UTC", &zone_)) {
    throw bad_input("this machine knows no time zone but UTC; install its package tzdata");
  }
  throw bad_input(
      fmt::format("'{}' is not a known time zone, such as Europe/Oslo or UTC", brief(name, 80)));
}

Milliseconds TimeZone::offset_at(Milliseconds moment) const {
  return Milliseconds{zone_.At(absl::FromUnixMillis(moment)).offset} * 1000;
}

// The clock leaves `from`, which it would have shown at the jump by the offset that it has now.
Milliseconds TimeZone::next_jump(Milliseconds moment) const {
  absl::TimeZone::CivilTransition jump;
  if (!zone_.NextTransition(absl::FromUnixMillis(moment), &jump)) {
    return INT64_MAX;
  }
  return ((jump.from - absl::CivilSecond()) * 1000) - offset_at(moment);
}

}  // namespace perdure
