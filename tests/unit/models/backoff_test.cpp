#include "runtime/models/backoff.hpp"

#include <algorithm>
#include <vector>

#include "testing.hpp"

namespace perdure {

TEST_CASE("one failure holds nobody back, however many requests meet it together") {
  Backoff backoff;
  for (Milliseconds now = 1000; now < 1100; ++now) {
    backoff.note_failure("down", 900, now, std::nullopt);
  }
  CHECK(backoff.take_turn(1100) == 0);

  backoff.note_failure("down", 1500, 1600, std::nullopt);
  CHECK(backoff.take_turn(1600) >= 750);
}

TEST_CASE("a reply in between keeps failures from adding up") {
  Backoff backoff;
  for (Milliseconds now = 1000; now < 9000; now += 1000) {
    backoff.note_failure("down", now - 10, now, std::nullopt);
    CHECK(backoff.take_turn(now) == 0);
    backoff.note_success();
  }
}

TEST_CASE("those that were held back come one after another") {
  Backoff backoff;
  backoff.note_failure("down", 0, 1000, 60'000);
  std::vector<Milliseconds> waits(200);
  std::ranges::generate(waits, [&] { return backoff.take_turn(1000); });

  CHECK(waits.front() >= 60'000);
  CHECK(waits[1] - waits[0] > 300);
  CHECK(waits.back() <= 70'000);
  for (std::size_t index = 5; index < waits.size(); ++index) {
    CHECK(waits[index] - waits[index - 5] > 100);
  }
  CHECK(backoff.take_turn(61'000) == 0);
}

TEST_CASE("a clock that is set back does not prolong a wait") {
  Backoff backoff;
  backoff.note_failure("down", 0, 9'000'000, 60'000);

  CHECK(backoff.take_turn(1000) == 0);
}

TEST_CASE("a wait is read only from a number with a unit of time") {
  const auto wait_in = [](std::string_view text) { return asked_wait({}, text); };

  CHECK(wait_in("Please try again in 20ms.") == 20);
  CHECK(wait_in("Try again in 1h2m3.5s. Visit the page.") == 3'723'500);
  CHECK(wait_in("Retry after 1 minute 5 seconds") == 65'000);
  CHECK(wait_in("try again in 99999999999999999999999 hours") == 365 * 86'400'000LL);
  for (const char* text : {"Try again in a while.", "retry in 3 steps", "retry in -5s", "retry in",
                           "retry in nan s"}) {
    CHECK(wait_in(text) == std::nullopt);
  }
}

}  // namespace perdure
