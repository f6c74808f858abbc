#include "support/text.hpp"

#include "testing.hpp"

namespace perdure {

TEST_CASE("bytes that are not UTF-8 are replaced, and nothing ends at a NUL") {
  const std::string bytes("a\0b\xFF", 4);
  CHECK_FALSE(is_utf8(bytes));
  CHECK_FALSE(is_utf8("\xED\xA0\x80"));  // Half of a surrogate pair.
  CHECK(to_utf8(bytes) == std::string("a\0b", 3) + "\uFFFD");
  CHECK(is_utf8(to_utf8(bytes)));
}

TEST_CASE("a cut at any byte falls between characters") {
  const std::string text = "a😀é北";
  CHECK(count_characters(text) == 4);
  for (std::size_t limit = 0; limit <= text.size() + 1; ++limit) {
    for (const std::string_view part : {head(text, limit), tail(text, limit)}) {
      CHECK(is_utf8(part));
      CHECK(part.size() <= limit);
      CHECK(part.size() + 4 > limit);
    }
  }
  CHECK(brief(" a\n😀 ", 5) == "a …");
}

TEST_CASE("case is folded in every script") {
  CHECK(fold_case("Straße ΣΟΦΟΣ") == fold_case("STRASSE σοφος"));
}

TEST_CASE("text cannot steer a terminal") {
  CHECK(printable("a\x1B[2J\rb\r\n\t北") == "a\\u001b[2J\\u000db\n\t北");
  CHECK(printable("\u202Eabc\u202C") == "\\u202eabc\\u202c");
}

TEST_CASE("both kinds of line end, and a byte order mark, make no difference") {
  CHECK(lines("a\r\n\nb\n") == std::vector<std::string_view>{"a", "", "b"});
  CHECK(lines("").empty());
  CHECK(as_typed("\uFEFFa\r\nb") == "a\nb");
}

TEST_CASE("a quoted word stays one word") {
  CHECK(shell_quote("a/b.txt") == "a/b.txt");
  CHECK(shell_quote("") == "''");
  CHECK(shell_quote("it's $HOME") == R"('it'\''s $HOME')");
}

TEST_CASE("only a near word is suggested") {
  CHECK(did_you_mean("timout", {"effect", "timeout"}) == "; did you mean 'timeout'?");
  CHECK(did_you_mean("banana", {"effect", "timeout"}).empty());
}

}  // namespace perdure
