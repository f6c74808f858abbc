// Logs that no run would write, as a bundle can hold them.

#include "state/session.hpp"
#include "testing.hpp"

namespace perdure {

TEST_CASE("a span cannot reach outside the log") {
  Session session;
  advance(session, MessageAdded{.text = "Hello."}, 0);
  advance(session, SummaryBegan{}, 0);
  for (const Span span : {Span{1, 3}, Span{1, UINT64_MAX}, Span{0, 1}}) {
    CHECK(validate_event(session, Folded{.spans = {span}}) == "it reaches outside the log");
    CHECK(validate_event(session, Withheld{.span = span}) == "it reaches outside the log");
  }
  CHECK(validate_event(session, Summarized{.span = {1, 3}}) == "no such summary was begun");
  CHECK_FALSE(validate_event(session, Folded{.spans = {{1, 2}, {3, 2}}}));
}

TEST_CASE("an event's time is a date from 1970 to 9999") {
  Session session;
  for (const Milliseconds time : {INT64_MIN, -1L, 253'402'300'800'000L, INT64_MAX}) {
    CHECK_THROWS_WITH(advance(session, Resumed{}, time), says("its time is no date"));
  }
  CHECK(format_time(advance(session, Resumed{}, 253'402'300'799'999).time) ==
        "9999-12-31T23:59:59Z");
}

TEST_CASE("time at work cannot overflow, however the clock jumps") {
  constexpr Milliseconds far = 253'402'300'799'999;
  Session session{.config = {.agent = {.limits = {.time = 1}}}};
  for (int i = 0; i < 3; ++i) {
    advance(session, Consulted{}, 0);
    advance(session, Consulted{}, far);
  }
  CHECK(session.usage.counters.time == far);
}

TEST_CASE("a negative cost buys no budget") {
  Session session;
  advance(session, Consulted{.usage = {.cost = 5}}, 0);
  advance(session, Consulted{.usage = {.cost = INT64_MIN}}, 0);
  CHECK(session.usage.counters.cost == 5);
}

}  // namespace perdure
