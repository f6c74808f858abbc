#include "runtime/context/blocks.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {
namespace {

// A model reads a tag as one in any case, and with spaces in it. A match is taken off `text`.
bool opens_with(std::string_view& text, std::string_view word) {
  const std::string_view rest = text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
  if (!std::ranges::equal(rest.substr(0, word.size()), word, {}, to_lower)) {
    return false;
  }
  text = rest.substr(word.size());
  return true;
}

// `after` follows a '<' in the block. Returns what is written for that.
std::string_view bracket_before(std::string_view after, std::string_view tag) {
  if (opens_with(after, "/")) {
    return opens_with(after, tag) ? "<\\" : "<";
  }
  // "count < pinned" is a comparison, so here no space may come first.
  const bool poses =
      !after.starts_with(' ') && (opens_with(after, "pinned") || opens_with(after, "user_said"));
  return poses ? "\\u003c" : "<";
}

}  // namespace

std::string escaped_within(std::string_view tag, std::string_view text) {
  std::string inside;
  for (std::size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<')) {
    inside.append(text.substr(0, at));
    text.remove_prefix(at + 1);
    inside.append(bracket_before(text, tag));
  }
  return inside.append(text);
}

std::string tagged_block(std::string_view tag, std::string_view about, std::string_view text) {
  if (text.empty()) {
    return {};
  }
  return fmt::format("<{0}>\n{1}\n{2}\n</{0}>", tag, about, escaped_within(tag, text));
}

}  // namespace perdure
