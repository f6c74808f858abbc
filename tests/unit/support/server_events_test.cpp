#include "support/net/server_events.hpp"

#include "testing.hpp"

namespace perdure {

using Events = std::vector<std::string>;

TEST_CASE("a stream holds the same events wherever it is cut in three") {
  const std::string_view stream =
      "\uFEFFdata: 😀\r\n\r\n: comment\n\nevent: x\ndata:a\rdata:  b\r\rdata: [DONE]\n\ndata: half";
  for (std::size_t first = 0; first <= stream.size(); ++first) {
    for (std::size_t second = first; second <= stream.size(); ++second) {
      EventStream parser;
      Events events;
      for (const std::string_view part :
           {stream.substr(0, first), stream.substr(first, second - first), stream.substr(second)}) {
        const Events more = parser.feed(part);
        events.insert(events.end(), more.begin(), more.end());
      }
      CAPTURE(first, second);
      REQUIRE(events == Events{"😀", "a\n b", "[DONE]"});
    }
  }
}

TEST_CASE("the last id and the delay to retry are the same wherever a stream is cut") {
  const std::string bytes =
      "\xEF\xBB\xBF"
      "data: a\r\ndata:b\r\n\r\n: note\n\nid: 7\nretry: 250\ndata:\n\nretry: soon\rdata:  c\r\r";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    EventStream stream;
    Events events = stream.feed(bytes.substr(0, cut));
    for (const std::string& later : stream.feed(bytes.substr(cut))) {
      events.push_back(later);
    }
    CHECK(events == Events{"a\nb", " c"});
    CHECK(stream.last_id() == "7");
    CHECK(stream.retry() == 250);
  }
}

TEST_CASE("a stream resumes after its last whole event") {
  EventStream stream;
  CHECK(stream.feed("id: 1\ndata: a\n\nid: 2\ndata: half") == Events{"a"});
  stream.reconnect();
  CHECK(stream.feed("data: b\n\n") == Events{"b"});
  CHECK(stream.last_id() == "1");
}

TEST_CASE("an event over the limit is left out, and the next is not") {
  EventStream stream(16);
  CHECK(stream.feed("data: 0123456789abcdef\ndata: x\n\ndata: b\n\n") == Events{"b"});
}

}  // namespace perdure
