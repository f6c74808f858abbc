// An input is a file that a person has saved: a document of any markup, a skill, or settings.

#include <algorithm>
#include <string>

#include "runtime/agent/front_matter.hpp"
#include "runtime/memory/chunking.hpp"
#include "runtime/memory/delimited.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {
namespace {

std::string letters_of(std::string_view text) {
  std::string letters(text);
  std::erase_if(letters, [](char c) { return !is_alphanumeric(c); });
  return letters;
}

// Chunks may repeat a heading or a header, but the text's letters are all there, in their order.
void check_chunks(std::string_view text, Markup markup) {
  std::string kept;
  for (const Chunk& chunk : chunks_of(text, markup)) {
    PERDURE_CHECK(is_utf8(chunk.text) && chunk.first_line <= chunk.last_line);
    kept += letters_of(chunk.text);
  }
  std::size_t at = 0;
  for (const char letter : letters_of(text)) {
    at = kept.find(letter, at);
    PERDURE_CHECK(at++ != std::string::npos);
  }
}

void check_rows(std::string_view text) {
  std::string whole;
  for (const std::string_view row : delimited_rows(text).rows) {
    whole += row;
  }
  PERDURE_CHECK(whole == text);
}

void check_settings(std::string_view text) {
  Json settings;
  const bool is_bad =
      is_refused(Error::Kind::bad_input, [&] { settings = saved_settings(text, ""); });
  const std::optional<Json> strict = parse_json(text);
  PERDURE_CHECK(!strict || (!is_bad && settings == *strict));
}

}  // namespace

void fuzz(std::string_view input) {
  std::string text;
  if (is_refused(Error::Kind::bad_input, [&] { text = saved_text(input, "input"); })) {
    return;
  }
  for (const Markup markup : {Markup::prose, Markup::markdown, Markup::code, Markup::table}) {
    check_chunks(text, markup);
  }
  check_rows(text);
  check_settings(text);
  FrontMatter skill;
  if (!is_refused(Error::Kind::bad_input, [&] { skill = read_front_matter(text, "input"); })) {
    PERDURE_CHECK(text.find(skill.body) != std::string::npos);
  }
}

}  // namespace perdure
