#pragma once

// Text and its encodings. The functions are pure, and take any bytes, whether they are UTF-8 or
// not. A view that one returns points into its argument.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

// Classes of ASCII characters. Unlike <cctype>'s they take any char, ignore the locale, and are
// inlined, which matters in a loop over every byte of a session.
constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_letter(char c) { return is_lower(c) || is_upper(c); }
constexpr bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

constexpr char to_upper(char c) { return is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c; }
constexpr char to_lower(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

[[nodiscard]] bool is_utf8(std::string_view bytes);

// Replaces whatever is not UTF-8 with U+FFFD.
[[nodiscard]] std::string to_utf8(std::string_view bytes);

// For comparing without regard to case, in any script.
[[nodiscard]] std::string fold_case(std::string_view text);

// The same, and with one form for each character: no ligatures, full-width letters or loose
// accents.
[[nodiscard]] std::string fold_forms(std::string_view text);

// Code points, not bytes.
[[nodiscard]] std::size_t count_characters(std::string_view text);

// The start of the character that holds byte `offset`; the size, for an offset past the end.
[[nodiscard]] std::size_t character_start(std::string_view text, std::size_t offset);

// At most `bytes` from the start or the end, in whole characters.
[[nodiscard]] std::string_view head(std::string_view text, std::size_t bytes);
[[nodiscard]] std::string_view tail(std::string_view text, std::size_t bytes);

// One line of at most `bytes`, and an ellipsis if there was more.
[[nodiscard]] std::string brief(std::string_view text, std::size_t bytes);

// Spells out the characters that a terminal would obey, other than newline and tab.
[[nodiscard]] std::string printable(std::string_view text);

// Writes all that is not ASCII as \uXXXX, as many writers of JSON do.
[[nodiscard]] std::string escaped_to_ascii(std::string_view text);

[[nodiscard]] std::string_view trim(std::string_view text);

// Without their LF or CRLF. A final line end starts no further line.
[[nodiscard]] std::vector<std::string_view> lines(std::string_view text);

// The same, numbered from 1 and with no memory for each, for as long as `take` returns true.
void each_line(std::string_view text,
               const std::function<bool(std::string_view line, std::size_t number)>& take);

// The words and numbers, by Unicode's rules and a dictionary for scripts without spaces.
[[nodiscard]] std::vector<std::string> words_of(std::string_view text);

// Of an English word in lower case, by Snowball's rules.
[[nodiscard]] std::string stem_of(std::string_view word);

[[nodiscard]] std::string join(const std::vector<std::string>& parts, std::string_view separator);

[[nodiscard]] std::string replace_all(std::string_view text, std::string_view from,
                                      std::string_view to);

[[nodiscard]] std::string_view without_byte_order_mark(std::string_view text);

// A file as an editor saved it, without the byte order mark and with LF line ends. A CR
// ends a line only in a file that has no LF.
[[nodiscard]] std::string as_typed(std::string_view text);

// One word for a POSIX shell, whatever it holds.
[[nodiscard]] std::string shell_quote(std::string_view text);

// "; did you mean 'x'?" if one of `known` is close to `word`; else empty.
[[nodiscard]] std::string did_you_mean(std::string_view word,
                                       const std::vector<std::string>& known);

[[nodiscard]] std::string to_base64(std::string_view bytes);

// Nothing unless `text` is padded base64, perhaps in lines.
[[nodiscard]] std::optional<std::string> from_base64(std::string_view text);

// `words` is a container, or a list in braces.
template <class Words = std::initializer_list<std::string_view>>
[[nodiscard]] bool is_among(std::string_view word, const Words& words) {
  return std::ranges::find(words, word) != std::ranges::end(words);
}

}  // namespace perdure
