#include "runtime/agent/time_zone.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <utility>

#include <fmt/core.h>
#include <unicode/basictz.h>
#include <unicode/tztrans.h>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A file in the format TZif, of RFC 8536: a header and data with times of four bytes, then the same
// with times of eight, and then a line with the rule for later times.
class Tzif {
 public:
  explicit Tzif(std::string bytes) : bytes_(std::move(bytes)) {
    const std::size_t second = data_end(0, 4);
    count_ = number(second + 32, 4);
    times_ = second + header_size;
    rule_ = data_end(second, 8);
  }

  [[nodiscard]] std::map<Milliseconds, Milliseconds> offsets() const {
    const auto offset_of = [&](std::size_t type) {
      const auto seconds = static_cast<std::int32_t>(number(times_ + (9 * count_) + (6 * type), 4));
      return Milliseconds{seconds} * 1000;
    };
    std::map<Milliseconds, Milliseconds> offsets = {{INT64_MIN, offset_of(0)}};
    for (std::size_t at = 0; at < count_; ++at) {
      const auto seconds = static_cast<std::int64_t>(number(times_ + (8 * at), 8));
      offsets[std::clamp<std::int64_t>(seconds, 0, INT64_MAX / 1000) * 1000] =
          offset_of(number(times_ + (8 * count_) + at, 1));
    }
    return offsets;
  }

  // Whether the clock goes on jumping after the last time that is listed.
  [[nodiscard]] bool has_later_jumps() const {
    return bytes_.find(',', rule_) != std::string::npos;
  }

 private:
  static constexpr std::size_t header_size = 44;

  [[nodiscard]] std::uint64_t number(std::size_t at, std::size_t size) const {
    if (!bytes_.starts_with("TZif") || at + size > bytes_.size()) {
      throw bad_input("the machine's file for this time zone is damaged");
    }
    std::uint64_t value = 0;
    for (const char byte : bytes_.substr(at, size)) {
      value = (value << 8U) | static_cast<unsigned char>(byte);
    }
    return value;
  }

  // The header ends in six counts: of two kinds of flags, leap seconds, times, types and letters.
  [[nodiscard]] std::size_t data_end(std::size_t header, std::size_t time_size) const {
    const auto count = [&](std::size_t index) { return number(header + 20 + (4 * index), 4); };
    return header + header_size + count(0) + count(1) + (count(2) * (time_size + 4)) +
           (count(3) * (time_size + 1)) + (count(4) * 6) + count(5);
  }

  std::string bytes_;
  std::size_t count_ = 0;  // Of its times.
  std::size_t times_ = 0;  // Where they start, as is the next.
  std::size_t rule_ = 0;
};

// Abbreviations mislead: ICU takes BST for Bangladesh, and EST has no daylight saving.
bool may_be_zone(const std::string& name) {
  const auto is_allowed = [](char c) {
    return is_alphanumeric(c) || c == '/' || c == '_' || c == '-' || c == '+';
  };
  return name == "UTC" || name == "GMT" ||
         (name.size() > 3 && is_upper(name[0]) && std::ranges::all_of(name, is_allowed));
}

bool is_known_to_icu(const std::string& name) {
  icu::UnicodeString canonical;
  UBool is_listed = 0;
  UErrorCode status = U_ZERO_ERROR;
  icu::TimeZone::getCanonicalID(icu::UnicodeString::fromUTF8(name), canonical, is_listed, status);
  return is_listed != 0;
}

}  // namespace

struct TimeZone::Fallback {
  std::unique_ptr<icu::BasicTimeZone> rules;
};

TimeZone::TimeZone(const std::string& name) {
  if (may_be_zone(name)) {
    read_zoneinfo(name);
    if (is_known_to_icu(name)) {
      const auto fallback = std::make_shared<Fallback>();
      fallback->rules.reset(dynamic_cast<icu::BasicTimeZone*>(
          icu::TimeZone::createTimeZone(icu::UnicodeString::fromUTF8(name))));
      fallback_ = fallback;
    } else {
      listed_until_ = INT64_MAX;
    }
  }
  if (offsets_.empty() && !fallback_) {
    throw bad_input(
        fmt::format("'{}' is not a known time zone, such as Europe/Oslo or UTC", brief(name, 80)));
  }
}

void TimeZone::read_zoneinfo(const std::string& name) {
  const std::string path = "/usr/share/zoneinfo/" + name;
  if (std::error_code absent; std::filesystem::is_regular_file(path, absent)) {
    const Tzif file(read_file(path, std::size_t{1} << 20U));
    offsets_ = file.offsets();
    listed_until_ = file.has_later_jumps() ? offsets_.rbegin()->first : INT64_MAX;
  }
}

Milliseconds TimeZone::offset_at(Milliseconds moment) const {
  if (moment < listed_until_) {
    return std::prev(offsets_.upper_bound(moment))->second;
  }
  std::int32_t standard = 0;
  std::int32_t saving = 0;
  UErrorCode status = U_ZERO_ERROR;
  fallback_->rules->getOffset(static_cast<UDate>(moment), 0, standard, saving, status);
  return Milliseconds{standard} + saving;
}

Milliseconds TimeZone::next_jump(Milliseconds moment) const {
  if (moment < listed_until_) {
    const auto next = offsets_.upper_bound(moment);
    return next == offsets_.end() ? INT64_MAX : next->first;
  }
  icu::TimeZoneTransition jump;
  return fallback_->rules->getNextTransition(static_cast<UDate>(moment), 0, jump) != 0
             ? static_cast<Milliseconds>(jump.getTime())
             : INT64_MAX;
}

}  // namespace perdure
