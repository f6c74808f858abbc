#include "runtime/agent/cron.hpp"

#include <ctime>
#include <string>
#include <vector>

#include "testing.hpp"

namespace perdure {
namespace {

using Times = std::vector<std::string>;

Milliseconds utc(const char* text) {
  std::tm parts{};
  REQUIRE(strptime(text, "%Y-%m-%d %H:%M", &parts) != nullptr);
  return Milliseconds{timegm(&parts)} * 1000;
}

// Without their years and seconds.
Times next_times(const std::string& line, const std::string& zone, const char* from,
                 std::size_t count) {
  const Cron cron(line, zone);
  Times times;
  for (Milliseconds time = utc(from); times.size() < count;) {
    time = cron.next_after(time);
    times.push_back(cron.local_time(time).erase(16, 3).substr(5));
  }
  return times;
}

}  // namespace

TEST_CASE("a zone's rule holds after the last jump that its file lists", "[cron]") {
  CHECK(next_times("30 2 * * *", "Europe/Oslo", "2045-03-25 12:00", 2) ==
        Times{"03-26T03:00+02:00", "03-27T02:30+02:00"});
  CHECK(next_times("0 12 1 1,7 *", "Europe/Dublin", "2045-03-25 12:00", 2) ==
        Times{"07-01T12:00+01:00", "01-01T12:00+00:00"});
}

TEST_CASE("a time that the clock skips comes once, at the jump", "[cron]") {
  CHECK(next_times("0,30 2 * * *", "Europe/Oslo", "2027-03-27 12:00", 2) ==
        Times{"03-28T03:00+02:00", "03-29T02:00+02:00"});
  CHECK(next_times("30 2,3 * * *", "America/New_York", "2027-03-14 00:00", 3) ==
        Times{"03-14T03:00-04:00", "03-14T03:30-04:00", "03-15T02:30-04:00"});
  CHECK(next_times("15 2 * * *", "Australia/Lord_Howe", "2027-10-02 00:00", 2) ==
        Times{"10-03T02:30+11:00", "10-04T02:15+11:00"});
  CHECK(next_times("30 2 * * *", "Europe/Oslo", "2040-03-24 12:00", 1) ==
        Times{"03-25T03:00+02:00"});
  const Cron nightly("0 2 * * *", "Europe/Oslo");
  CHECK(nightly.next_after(utc("2027-03-28 01:00") - 1) == utc("2027-03-28 01:00"));
}

TEST_CASE("a time that the clock repeats comes only the first time", "[cron]") {
  CHECK(next_times("30 2 * * *", "Europe/Oslo", "2027-10-30 12:00", 2) ==
        Times{"10-31T02:30+02:00", "11-01T02:30+01:00"});
  CHECK(next_times("30 2 * * *", "Europe/Oslo", "2027-10-31 01:10", 1) ==
        Times{"11-01T02:30+01:00"});
}

TEST_CASE("a line for every hour follows the clock", "[cron]") {
  CHECK(next_times("30 * * * *", "Europe/Oslo", "2027-10-31 00:00", 3) ==
        Times{"10-31T02:30+02:00", "10-31T02:30+01:00", "10-31T03:30+01:00"});
  CHECK(next_times("30 * * * *", "Europe/Oslo", "2027-03-28 00:00", 2) ==
        Times{"03-28T01:30+01:00", "03-28T03:30+02:00"});
}

TEST_CASE("a cron line has lists, ranges, steps and names", "[cron]") {
  CHECK(next_times("10-40/30 9 * JAN,mar fri-sun", "Asia/Kathmandu", "2027-01-30 12:00", 3) ==
        Times{"01-31T09:10+05:45", "01-31T09:40+05:45", "03-05T09:10+05:45"});
  CHECK(next_times("0 0 13 * 7", "UTC", "2027-01-04 00:00", 3) ==
        Times{"01-10T00:00+00:00", "01-13T00:00+00:00", "01-17T00:00+00:00"});
  CHECK(next_times("@monthly", "UTC", "2027-01-01 00:00", 1) == Times{"02-01T00:00+00:00"});
  CHECK(Cron("0 0 29 2 *", "UTC").next_after(utc("2097-01-01 00:00")) == utc("2104-02-29 00:00"));
  for (const char* line :
       {"", "*/0 * * * *", "5-1 * * * *", "1, * * * *", "0 0 * * 8", "@reboot"}) {
    CHECK_THROWS_AS(Cron(line, "UTC"), Error);
  }
}

TEST_CASE("the latest of the times that have passed is found", "[cron]") {
  const Milliseconds now = utc("2027-06-01 12:00");
  const Milliseconds long_ago = utc("2020-01-01 00:00");

  CHECK(Cron("* * * * * *", "UTC").latest_between(long_ago, now + 999) == now);
  CHECK(Cron("0 2 * * *", "Europe/Oslo").latest_between(long_ago, now) == utc("2027-06-01 00:00"));
  CHECK_FALSE(Cron("0 12 * * *", "UTC").latest_between(now, now + 1000).has_value());
}

}  // namespace perdure
