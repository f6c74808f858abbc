#include "state/window.hpp"

#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {

using Spans = std::vector<Span>;

TEST_CASE("folds that touch are merged, and take their messages and stand-ins with them") {
  Window window{.gathered = {.knowledge = "known"}};
  for (Seq seq = 1; seq <= 10; ++seq) {
    window.messages.push_back({.seq = seq});
  }
  fold(window, {.spans = {{7, 8}, {2, 3}}, .stand_in = StandIn{.at = 7, .text = "old"}}, 11);
  CHECK(spans_outside(window.folded, {1, 10}) == Spans{{1, 1}, {4, 6}, {9, 10}});
  CHECK(spans_outside(window.folded, {1, 5}) == Spans{{1, 1}, {4, 5}});

  fold(window, {.spans = {{4, 7}}, .stand_in = StandIn{.at = 4, .text = "new"}}, 12);
  CHECK(window.folded == Spans{{2, 8}});
  CHECK(window.messages.size() == 3);

  fold(window, {.spans = {{4, 3}}, .stand_in = StandIn{.at = 4, .text = "newer"}}, 13);
  CHECK(window.folded == Spans{{2, 8}});
  CHECK(window.inserts == std::vector{Insert{.at = 4, .source = 13, .text = "newer"}});
  CHECK(window.gathered.knowledge == "known");
}

TEST_CASE("a clip at any limit falls between characters, and says where to read on") {
  for (const std::string shift : {"", "a", "ab", "abc"}) {
    const std::string text = shift + "😀😀😀😀😀😀😀😀" + shift;
    CHECK(clip(text, text.size(), 7) == text);
    for (std::size_t limit = 0; limit < text.size(); ++limit) {
      const std::string clipped = clip(text, limit, 7);
      const std::string start = clipped.substr(0, clipped.find('\n'));
      const std::string end = clipped.substr(clipped.rfind('\n') + 1);
      CAPTURE(clipped);
      CHECK(is_utf8(clipped));
      CHECK((text.starts_with(start) && text.ends_with(end)));
      CHECK(start.size() + end.size() <= limit);
      CHECK_THAT(clipped, says(R"({"ref": 7, "offset": )" + std::to_string(start.size()) + "}"));
    }
  }
  CHECK(clip("a\xFF", 10, 1) == "a\uFFFD");
}

}  // namespace perdure
