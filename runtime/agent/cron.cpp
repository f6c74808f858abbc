#include "runtime/agent/cron.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <map>
#include <sstream>
#include <vector>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds second = 1000;
constexpr std::int64_t seconds_a_day = 86'400;
// Any date falls on any weekday within this time.
constexpr std::int64_t days_to_search = std::int64_t{41} * 366;

struct Field {
  const char* name;
  int least;
  int most;
  std::string_view names;  // Of its values from the least on, in three letters each.
};

std::optional<int> number_in(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

int value_in(const Field& field, std::string_view text) {
  for (std::size_t at = 0; at < field.names.size(); at += 3) {
    if (field.names.substr(at, 3) == text) {
      return field.least + static_cast<int>(at / 3);
    }
  }
  const std::optional<int> number = number_in(text);
  if (!number || *number < field.least || *number > field.most) {
    throw bad_input(fmt::format("the {} is from {} to {}, and not '{}'", field.name, field.least,
                                field.most, brief(text, 40)));
  }
  return *number;
}

// An item is *, N or N-M, perhaps with /STEP. N/STEP goes on to the field's end.
void add_item(const Field& field, std::string_view item, std::bitset<60>& values) {
  const std::size_t slash = item.find('/');
  const bool has_step = slash != std::string_view::npos;
  const int step = has_step ? number_in(item.substr(slash + 1)).value_or(0) : 1;
  if (step < 1 || step > field.most) {
    throw bad_input(fmt::format("a step of the {} is from 1 to {}", field.name, field.most));
  }
  int first = field.least;
  int last = field.most;
  if (const std::string_view range = item.substr(0, slash); range != "*") {
    const std::size_t hyphen = range.find('-');
    first = value_in(field, range.substr(0, hyphen));
    if (hyphen != std::string_view::npos) {
      last = range.ends_with("-sun") && first > 0 && field.most == 7
                 ? field.most
                 : value_in(field, range.substr(hyphen + 1));
    } else if (!has_step) {
      last = first;
    }
  }
  if (last < first) {
    throw bad_input(fmt::format("the {} '{}' ends before it starts", field.name, brief(item, 40)));
  }
  for (int value = first; value <= last; value += step) {
    values.set(value);
  }
}

std::bitset<60> values_in(const Field& field, std::string_view list) {
  std::bitset<60> values;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    add_item(field, list.substr(start, end - start), values);
    start = end + 1;
  }
  return values;
}

// Always six, in lower case.
std::vector<std::string> fields_in(const std::string& line) {
  const std::map<std::string, std::string> named = {
      {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
      {"@weekly", "0 0 * * 0"},  {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"}};
  const std::string text = fold_case(trim(line));
  std::istringstream words(named.contains(text) ? named.at(text) : text);
  std::vector<std::string> fields;
  for (std::string word; words >> word;) {
    fields.push_back(word);
  }
  if (fields.size() == 5) {
    fields.insert(fields.begin(), "0");
  }
  if (fields.size() != 6) {
    throw bad_input(
        "a cron line has five fields: the minute, hour, day of the month, month and day of the "
        "week, as in \"0 2 * * *\"");
  }
  return fields;
}

// The end of the times that the clock shows again, if it was put back within the last day.
Milliseconds end_of_repeat(const TimeZone& zone, Milliseconds moment) {
  const Milliseconds jump = zone.next_jump(moment - (seconds_a_day * second));
  return jump > moment ? 0 : jump + zone.offset_at(jump - 1) - zone.offset_at(jump);
}

}  // namespace

Cron::Cron(const std::string& line, const std::string& zone) : zone_(zone) {
  const std::vector<std::string> fields = fields_in(line);
  seconds_ = values_in({"second", 0, 59}, fields[0]);
  minutes_ = values_in({"minute", 0, 59}, fields[1]);
  hours_ = values_in({"hour", 0, 23}, fields[2]);
  days_ = values_in({"day of the month", 1, 31}, fields[3]);
  months_ = values_in({"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"}, fields[4]);
  weekdays_ = values_in({"day of the week", 0, 7, "sunmontuewedthufrisat"}, fields[5]);
  weekdays_[0] = weekdays_[0] || weekdays_[7];
  follows_clock_ = fields[2].starts_with('*');
  takes_either_day_ = !fields[3].starts_with('*') && !fields[5].starts_with('*');
  static_cast<void>(first_from(0));
}

bool Cron::has_day(std::int64_t day) const {
  const std::chrono::sys_days point{std::chrono::days(day)};
  const std::chrono::year_month_day date(point);
  const bool by_date = days_[static_cast<unsigned>(date.day())];
  const bool by_weekday = weekdays_[std::chrono::weekday(point).c_encoding()];
  return months_[static_cast<unsigned>(date.month())] &&
         (takes_either_day_ ? by_date || by_weekday : by_date && by_weekday);
}

Milliseconds Cron::first_from(Milliseconds local) const {
  std::int64_t at = std::max<Milliseconds>(local + second - 1, 0) / second;
  const auto skip_to_next = [&](std::int64_t unit) { at += unit - (at % unit); };
  for (const std::int64_t end = at + (days_to_search * seconds_a_day); at < end;) {
    if (!has_day(at / seconds_a_day)) {
      skip_to_next(seconds_a_day);
    } else if (!hours_[at / 3600 % 24]) {
      skip_to_next(3600);
    } else if (!minutes_[at / 60 % 60]) {
      skip_to_next(60);
    } else if (!seconds_[at % 60]) {
      ++at;
    } else {
      return at * second;
    }
  }
  throw bad_input("no year has such a day");
}

// It goes through the stretches of time in which the zone's offset stays the same.
Milliseconds Cron::next_after(Milliseconds moment) const {
  for (Milliseconds within = moment;;) {
    const Milliseconds offset = zone_.offset_at(within);
    const Milliseconds jump = zone_.next_jump(within);
    const Milliseconds start = follows_clock_ ? 0 : end_of_repeat(zone_, within);
    const Milliseconds local = first_from(std::max({moment + 1, within, start}) + offset);
    if (local - offset < jump) {
      return local - offset;
    }
    if (!follows_clock_ && local < jump + zone_.offset_at(jump)) {
      return jump;
    }
    within = jump;
  }
}

// By bisection, as a year may have passed with a time in each second.
std::optional<Milliseconds> Cron::latest_between(Milliseconds moment, Milliseconds now) const {
  if (next_after(moment) > now) {
    return std::nullopt;
  }
  for (Milliseconds too_late = now; too_late - moment > second;) {
    const Milliseconds middle = moment + ((too_late - moment) / 2);
    (next_after(middle) <= now ? moment : too_late) = middle;
  }
  return next_after(moment);
}

std::string Cron::local_time(Milliseconds moment) const {
  const Milliseconds offset = zone_.offset_at(moment);
  std::string text = format_time(moment + offset);
  text.pop_back();
  const Milliseconds minutes = std::abs(offset) / (60 * second);
  return fmt::format("{}{}{:02}:{:02}", text, offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

}  // namespace perdure
