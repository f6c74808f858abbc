#include "support/tokens.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Prices are in hundredths of a token: a least-squares fit to cl100k_base over source code,
// manuals, JSON, listings, hashes and translations, raised by about 8% to err on the high side.
constexpr std::size_t piece = 108;
constexpr std::size_t word = 92;
constexpr std::size_t late_letter = 22;      // Past the sixth of a word.
constexpr std::size_t awkward_letter = 100;  // Rare in real words, common in random ones.
constexpr std::size_t further_sign = 25;
constexpr std::size_t sign_before_word = 20;
constexpr std::size_t longest_run = 16;  // Of one character that makes one token.

bool is_sign(char c) { return c > ' ' && c < 127 && !is_alphanumeric(c); }

constexpr std::uint32_t bit_of(char letter) { return std::uint32_t{1} << (letter & 31); }

constexpr std::uint32_t bits_of(std::string_view letters) {
  std::uint32_t bits = 0;
  for (const char letter : letters) {
    bits |= bit_of(letter);
  }
  return bits;
}

// In arithmetic, since a processor cannot predict a branch on a letter.
std::size_t price_of_word(std::string_view letters) {
  constexpr std::uint32_t vowels = bits_of("aeiouy");
  constexpr std::uint32_t rare = bits_of("jqxz");
  std::size_t consonants = 0;  // In a row.
  std::size_t awkward = 0;
  for (const char letter : letters) {
    consonants = (consonants + 1) * static_cast<std::size_t>((vowels & bit_of(letter)) == 0);
    awkward += static_cast<std::size_t>(consonants > 2) |
               static_cast<std::size_t>((rare & bit_of(letter)) != 0);
  }
  return word + (late_letter * (std::max<std::size_t>(letters.size(), 6) - 6)) +
         (awkward_letter * awkward);
}

std::size_t price_of_signs(std::string_view signs, char before, char after) {
  if (signs.size() == 1 && before != ' ' && is_letter(after)) {
    return sign_before_word;
  }
  std::size_t price = piece * (1 + (signs.size() / longest_run));
  for (std::size_t i = 2; i < signs.size(); ++i) {
    price += signs[i] == signs[i - 1] ? 0 : further_sign * (i > 4 ? 2 : 1);
  }
  return price;
}

// A line end joins the signs before it, and the last space joins what follows, unless it is a
// digit.
std::size_t price_of_space(std::string_view space, char before, char after) {
  const std::size_t line_end = space.rfind('\n');
  const std::size_t indent = space.size() - (line_end + 1);
  return piece *
         ((line_end != std::string_view::npos && !is_sign(before) ? 1 : 0) + (indent > 1 ? 1 : 0) +
          (indent > 0 && is_digit(after) ? 1 : 0) + (space.size() / (2 * longest_run)));
}

// A character outside ASCII is priced by its first byte.
std::size_t price_of_byte(unsigned char byte) {
  if (byte >= 0xF0) {
    return 270;  // Emoji.
  }
  if (byte >= 0xE0) {
    return 125;  // Chinese, Japanese, Korean, Indic scripts.
  }
  if (byte >= 0xC0) {
    const bool is_cyrillic = byte == 0xD0 || byte == 0xD1;
    return is_cyrillic ? 60 : piece;
  }
  return byte < 0x80 ? piece : 0;  // A control character, or the rest of a longer one.
}

std::size_t price_of_text(std::string_view text) {
  std::size_t total = 0;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    const auto take = [&](auto belongs) {
      while (end < text.size() && belongs(text[end])) {
        ++end;
      }
      return text.substr(at, end - at);
    };
    const auto next = [&] { return end < text.size() ? text[end] : '\0'; };
    const char before = at > 0 ? text[at - 1] : '\0';
    if (is_letter(text[at])) {
      const std::size_t capitals = take(is_upper).size();
      const std::string_view letters = take(is_lower);
      const bool is_two_words = capitals > 1 && letters.size() > capitals;  // As in HTTPServer.
      total += price_of_word(letters) + (is_two_words ? word : 0);
    } else if (is_digit(text[at])) {
      total += piece * ((take(is_digit).size() + 2) / 3);
    } else if (is_space(text[at])) {
      const std::string_view space = take(is_space);
      total += price_of_space(space, before, next());
    } else if (is_sign(text[at])) {
      const std::string_view signs = take(is_sign);
      total += price_of_signs(signs, before, next());
    } else {
      total += price_of_byte(text[end++]);
    }
  }
  return total;
}

}  // namespace

// Each turn weighs the role, the tools and the knowledge again, and they seldom change. A checksum
// costs far less than an estimate, so recent estimates are kept.
std::size_t estimate_tokens(std::string_view text) {
  struct Estimate {
    std::uint64_t of = 0;
    std::size_t price = 0;
  };
  thread_local std::array<Estimate, 1024> recent;
  const std::uint64_t sum = checksum(text);
  Estimate& estimate = recent.at(sum % recent.size());
  if (estimate.of != sum) {
    estimate = {sum, price_of_text(text)};
  }
  return (estimate.price + 99) / 100;
}

std::string_view head_tokens(std::string_view text, std::size_t tokens) {
  text = head(text, tokens * 2 * longest_run);
  for (std::size_t count = estimate_tokens(text); count > tokens; count = estimate_tokens(text)) {
    text = head(text, text.size() * tokens / count);
  }
  return text;
}

}  // namespace perdure
