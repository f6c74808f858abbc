#include "support/text.hpp"

#include <memory>
#include <new>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <libstemmer.h>
#include <openssl/evp.h>
#include <unicode/brkiter.h>
#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/ustring.h>

namespace perdure {
namespace {

icu::UnicodeString decoded(std::string_view bytes) {
  return icu::UnicodeString::fromUTF8({bytes.data(), static_cast<std::int32_t>(bytes.size())});
}

std::string encoded(const icu::UnicodeString& text) {
  std::string bytes;
  text.toUTF8String(bytes);
  return bytes;
}

bool continues_character(char byte) { return U8_IS_TRAIL(byte); }

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  // Most text is ASCII, over which ICU takes several times as long as this.
  if (std::reduce(bytes.begin(), bytes.end(), std::uint8_t{0}, std::bit_or<>()) < 0x80) {
    return true;
  }
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<std::int32_t>(bytes.size()),
                &status);
  return status != U_INVALID_CHAR_FOUND;
}

std::string to_utf8(std::string_view bytes) {
  return is_utf8(bytes) ? std::string(bytes) : encoded(decoded(bytes));
}

std::string fold_case(std::string_view text) {
  std::string folded;
  icu::StringByteSink<std::string> sink(&folded);
  UErrorCode status = U_ZERO_ERROR;
  icu::CaseMap::utf8Fold(0, {text.data(), static_cast<std::int32_t>(text.size())}, sink, nullptr,
                         status);
  return folded;
}

std::string fold_forms(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getNFKCCasefoldInstance(status);
  return encoded(normalizer->normalize(decoded(text), status));
}

std::size_t count_characters(std::string_view text) { return decoded(text).countChar32(); }

std::size_t character_start(std::string_view text, std::size_t offset) {
  if (offset >= text.size()) {
    return text.size();
  }
  const std::size_t earliest = offset - std::min<std::size_t>(offset, U8_MAX_LENGTH - 1);
  while (offset > earliest && continues_character(text[offset])) {
    --offset;
  }
  return offset;
}

std::string_view head(std::string_view text, std::size_t bytes) {
  return text.substr(0, character_start(text, bytes));
}

std::string_view tail(std::string_view text, std::size_t bytes) {
  if (bytes >= text.size()) {
    return text;
  }
  text.remove_prefix(text.size() - bytes);
  for (int i = 1; i < U8_MAX_LENGTH && !text.empty() && continues_character(text[0]); ++i) {
    text.remove_prefix(1);
  }
  return text;
}

std::string brief(std::string_view text, std::size_t bytes) {
  text = trim(text);
  std::string line(head(text, bytes));
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  return line.size() < text.size() ? line + "…" : line;
}

std::string printable(std::string_view text) {
  const icu::UnicodeString source = decoded(replace_all(text, "\r\n", "\n"));
  icu::UnicodeString shown;
  for (std::int32_t i = 0; i < source.length(); ++i) {
    const char16_t unit = source[i];
    // Direction overrides could make a command that awaits approval read as another.
    const bool obeyed = (u_charType(unit) == U_CONTROL_CHAR && unit != '\n' && unit != '\t') ||
                        u_hasBinaryProperty(unit, UCHAR_BIDI_CONTROL) != 0;
    if (obeyed) {
      shown += decoded(fmt::format("\\u{:04x}", static_cast<unsigned>(unit)));
    } else {
      shown += unit;
    }
  }
  return encoded(shown);
}

std::string escaped_to_ascii(std::string_view text) {
  const icu::UnicodeString units = decoded(text);
  std::string escaped;
  for (const unsigned unit : std::u16string_view(units.getBuffer(), units.length())) {
    escaped +=
        unit < 0x80 ? std::string(1, static_cast<char>(unit)) : fmt::format("\\u{:04x}", unit);
  }
  return escaped;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::vector<std::string_view> lines(std::string_view text) {
  std::vector<std::string_view> found;
  each_line(text, [&](std::string_view line, std::size_t) {
    found.push_back(line);
    return true;
  });
  return found;
}

void each_line(std::string_view text,
               const std::function<bool(std::string_view line, std::size_t number)>& take) {
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!take(line.ends_with('\r') ? line.substr(0, line.size() - 1) : line, number)) {
      return;
    }
  }
}

std::vector<std::string> words_of(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const std::unique_ptr<icu::BreakIterator> breaks(
      icu::BreakIterator::createWordInstance(icu::Locale::getRoot(), status));
  const icu::UnicodeString source = decoded(text);
  breaks->setText(source);
  std::vector<std::string> words;
  for (std::int32_t start = 0, end = 0; (end = breaks->next()) != icu::BreakIterator::DONE;
       start = end) {
    if (breaks->getRuleStatus() != UBRK_WORD_NONE) {
      words.push_back(encoded(source.tempSubStringBetween(start, end)));
    }
  }
  return words;
}

std::string stem_of(std::string_view word) {
  thread_local const std::unique_ptr<sb_stemmer, void (*)(sb_stemmer*)> stemmer(
      sb_stemmer_new("english", "UTF_8"), sb_stemmer_delete);
  const sb_symbol* stem =
      sb_stemmer_stem(stemmer.get(), reinterpret_cast<const sb_symbol*>(word.data()),
                      static_cast<int>(word.size()));
  if (stem == nullptr) {
    throw std::bad_alloc();
  }
  return {reinterpret_cast<const char*>(stem),
          static_cast<std::size_t>(sb_stemmer_length(stemmer.get()))};
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string whole;
  std::string_view before;
  for (const std::string& part : parts) {
    whole.append(std::exchange(before, separator)).append(part);
  }
  return whole;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string as_typed(std::string_view text) {
  text = without_byte_order_mark(text);
  // Beside LFs, a lone CR is content, such as a progress bar's.
  return replace_all(text, text.find('\n') == std::string_view::npos ? "\r" : "\r\n", "\n");
}

std::string shell_quote(std::string_view text) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@";
  if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) {
    return std::string(text);
  }
  return fmt::format("'{}'", replace_all(text, "'", R"('\'')"));
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& known) {
  constexpr std::size_t longest_word = 100;
  if (known.empty() || word.empty() || word.size() > longest_word) {
    return {};
  }
  const auto distance = [&](std::string_view candidate) {
    const bool abbreviated = candidate.starts_with(word) || word.starts_with(candidate);
    const std::size_t edits = edit_distance(word, head(candidate, longest_word));
    return abbreviated ? std::min<std::size_t>(edits, 2) : edits;
  };
  const std::string& nearest = *std::ranges::min_element(known, {}, distance);
  const bool close = distance(nearest) <= std::max<std::size_t>(2, word.size() / 3);
  return close ? fmt::format("; did you mean '{}'?", nearest) : "";
}

std::string to_base64(std::string_view bytes) {
  std::string text((4 * ((bytes.size() + 2) / 3)) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const std::unique_ptr<EVP_ENCODE_CTX, decltype(&EVP_ENCODE_CTX_free)> context(
      EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  std::string bytes(text.size() + 3, '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  int most = 0;
  int rest = 0;
  EVP_DecodeInit(context.get());
  if (EVP_DecodeUpdate(context.get(), out, &most,
                       reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(context.get(), out + most, &rest) < 0) {
    return std::nullopt;
  }
  bytes.resize(most + rest);
  return bytes;
}

}  // namespace perdure
