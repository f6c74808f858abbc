#include "support/surrogates.hpp"

#include <charconv>

#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t escape_size = 6;

// Which half of a surrogate pair the escape at the start of `text` is: 1, 2, or 0 for neither.
int surrogate_half(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= escape_size && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + escape_size, unit, 16);
  }
  if (unit < 0xD800 || unit > 0xDFFF) {
    return 0;
  }
  return unit < 0xDC00 ? 1 : 2;
}

}  // namespace

std::string mend_json(std::string_view json, LoneSurrogate how) {
  const std::string valid = to_utf8(json);
  std::string_view rest = valid;
  std::string mended;
  for (std::size_t at = rest.find('\\'); at != std::string_view::npos; at = rest.find('\\')) {
    const int half = surrogate_half(rest.substr(at));
    const bool pair = half == 1 && surrogate_half(rest.substr(at + escape_size)) == 2;
    const std::string_view escape = rest.substr(at, half == 0 ? 2 : escape_size * (pair ? 2 : 1));
    mended.append(rest.substr(0, at));
    if (half == 0 || pair) {
      mended.append(escape);
    } else if (how == LoneSurrogate::replaced) {
      mended.append("\\uFFFD");
    } else {
      mended.append("\\").append(escape);
    }
    rest.remove_prefix(at + escape.size());
  }
  return mended.append(rest);
}

}  // namespace perdure
