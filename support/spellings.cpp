#include "support/spellings.hpp"

#include <algorithm>
#include <utility>

#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Fewer characters turn up by chance in an encoded file.
constexpr std::size_t shortest_base64 = 8;

constexpr std::size_t no_match = 0;
constexpr std::size_t cut_short = std::string_view::npos;

std::size_t byte_of(char c) { return static_cast<unsigned char>(c); }
std::uint64_t character_bit(char c) { return std::uint64_t{1} << (byte_of(c) % 64); }

// These give how much of `text` spells what is wanted, or no_match, or cut_short.
std::size_t match_exactly(std::string_view text, std::string_view wanted) {
  if (text.starts_with(wanted)) {
    return wanted.size();
  }
  return wanted.starts_with(text) ? cut_short : no_match;
}

std::size_t match_byte(std::string_view text, char wanted) {
  if (text.starts_with('%')) {
    constexpr std::string_view hex = "0123456789ABCDEF";
    const std::string escape = {'%', hex[byte_of(wanted) / 16], hex[byte_of(wanted) % 16]};
    std::string found(text.substr(0, escape.size()));
    std::ranges::transform(found, found.begin(), to_upper);
    if (const std::size_t size = match_exactly(found, escape); size != no_match) {
      return size;
    }
  }
  if (wanted == '/' && text.starts_with('\\')) {
    return match_exactly(text, "\\/");
  }
  return wanted == ' ' && text.starts_with('+') ? 1 : match_exactly(text, {&wanted, 1});
}

// As it is, or as it stands in a JSON string.
std::size_t match_line_end(std::string_view text) {
  return std::max({match_exactly(text, "\n"), match_exactly(text, "\r\n"),
                   match_exactly(text, "\\n"), match_exactly(text, "\\r\\n")});
}

std::size_t match_loosely(std::string_view text, std::string_view wanted) {
  std::size_t at = 0;
  for (const char byte : wanted) {
    std::size_t size = match_byte(text.substr(at), byte);
    if (size == no_match && at > 0) {
      size = match_line_end(text.substr(at));
      if (size != no_match && size != cut_short) {
        at += size;
        size = match_byte(text.substr(at), byte);
      }
    }
    if (size == no_match || size == cut_short) {
      return size;
    }
    at += size;
  }
  return at;
}

}  // namespace

// In JSON, Python escapes all that is not ASCII, PHP that and slashes, and Go what HTML would read.
void Spellings::add_text(std::string_view value, const std::string& replacement) {
  const std::string quoted = serialize(value);
  const std::string escaped = quoted.substr(1, quoted.size() - 2);
  const std::string for_html = replace_all(
      replace_all(replace_all(escaped, "&", "\\u0026"), "<", "\\u003c"), ">", "\\u003e");
  for (const std::string& text :
       {std::string(value), escaped, escaped_to_ascii(escaped), for_html}) {
    add({text, replacement, true});
    // The loose form would take a "%25" in the value for an escape.
    if (text.find('%') != std::string::npos) {
      add({text, replacement, false});
    }
  }
}

// Three bytes make four characters, so there are three ways, by how many bytes come before. The
// characters at the edges also depend on the neighbours, unless the value is the last thing there.
void Spellings::add_base64(std::string_view value, const std::string& replacement) {
  for (std::size_t before = 0; before < 3; ++before) {
    const std::string encoded = to_base64(std::string(before, '\0').append(value));
    const std::size_t first = ((8 * before) + 5) / 6;
    const std::size_t own_end = 8 * (before + value.size()) / 6;
    for (const std::size_t end : {own_end, encoded.size()}) {
      if (own_end >= first + shortest_base64) {
        const std::string text = encoded.substr(first, end - first);
        add({text, replacement, true});
        add({replace_all(replace_all(text, "+", "-"), "/", "_"), replacement, true});
      }
    }
  }
}

void Spellings::add(Spelling spelling) {
  const auto is_same = [&](const Spelling& known) {
    return known.text == spelling.text && known.is_loose == spelling.is_loose;
  };
  if (std::ranges::any_of(spellings_, is_same)) {
    return;
  }
  std::uint64_t& followers = followers_.at(byte_of(spelling.text[0]));
  followers |= character_bit(spelling.text[1]);
  for (const char c : std::string_view("%+\\\r\n")) {
    followers |= character_bit(c);
  }
  followers_.at(byte_of('%')) = UINT64_MAX;
  if (spelling.text[0] == '/') {
    followers_.at(byte_of('\\')) |= character_bit('/');
  }
  spellings_.push_back(std::move(spelling));
}

Spellings::Match Spellings::find(std::string_view text, std::size_t from) const {
  for (std::size_t at = from; !spellings_.empty() && at < text.size(); ++at) {
    const std::uint64_t next = at + 1 < text.size() ? character_bit(text[at + 1]) : UINT64_MAX;
    if ((followers_[byte_of(text[at])] & next) != 0) {
      if (const Match match = match_at(text, at); match.size > 0 || !match.unfinished.empty()) {
        return match;
      }
    }
  }
  return {};
}

Spellings::Match Spellings::match_at(std::string_view text, std::size_t at) const {
  Match match{at};
  const char first = text[at];
  for (const auto& [wanted, replacement, is_loose] : spellings_) {
    if (first != wanted[0] && first != '%' && first != '\\') {
      continue;
    }
    const std::size_t size =
        is_loose ? match_loosely(text.substr(at), wanted) : match_exactly(text.substr(at), wanted);
    if (size == cut_short) {
      match.unfinished = replacement;
    } else if (size > match.size) {
      match.size = size;
      match.replacement = replacement;
    }
  }
  return match;
}

}  // namespace perdure
