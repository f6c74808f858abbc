#include "runtime/memory/chunking.hpp"

#include "dice.hpp"
#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

std::string visible(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n' || c == '\t'; });
  return text;
}

}  // namespace

TEST_CASE("chunks are bounded, are UTF-8, and lose nothing") {
  const Seeds seeds = chosen_seeds(60);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    Dice dice(seed);
    std::string text;
    for (std::size_t count = dice.below(400); count > 0; --count) {
      const char filler = dice.among<char>({'q', ' '});
      const std::string run(dice.percent(5) ? 1500 : 1, filler);
      text += dice.word(
          {"\n", "\n\n", "word ", "An end. ", "句子。", "字", "    x = 1;\n", "```\n", "#", run});
    }
    const auto markup = dice.among<Markup>({Markup::prose, Markup::code, Markup::markdown});
    // A heading would be repeated in the chunks below it.
    text = markup == Markup::markdown ? replace_all(text, "# ", "#x") : text;
    std::string joined;
    for (const Chunk& chunk : chunks_of(text, markup)) {
      REQUIRE(is_utf8(chunk.text));
      REQUIRE(chunk.text.size() <= chunk_text_bytes);
      REQUIRE(lines(chunk.text).size() == chunk.last_line - chunk.first_line + 1);
      joined += chunk.text;
    }
    REQUIRE(visible(joined) == visible(text));
  }
}

TEST_CASE("a line of nothing but hashes is no heading") {
  CHECK(chunks_of("text\n##", Markup::markdown).at(0).text == "text\n##");
}

}  // namespace perdure
