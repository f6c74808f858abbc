#include "tools/builtin/text_form.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// A path is the standard library's one converter that needs no locale and is not deprecated.
std::string to_utf16(std::string_view text, bool is_big_endian) {
  std::string bytes;
  for (const unsigned unit :
       std::filesystem::path(std::u8string(text.begin(), text.end())).u16string()) {
    const auto high = static_cast<char>(unit >> 8U);
    const auto low = static_cast<char>(unit & 0xFFU);
    bytes += {is_big_endian ? high : low, is_big_endian ? low : high};
  }
  return bytes;
}

// Empty if it has none.
std::string_view usual_line_end(std::string_view text) {
  const std::size_t all = std::ranges::count(text, '\n');
  const std::size_t crlf = text.size() - replace_all(text, "\r\n", "\n").size();
  if (all == 0) {
    return "";
  }
  return 2 * crlf > all ? "\r\n" : "\n";
}

}  // namespace

FormedText in_form_of(std::string_view old, std::string_view text) {
  const bool is_utf16 = old.starts_with("\xFF\xFE") || old.starts_with("\xFE\xFF");
  FormedText formed{std::string(text)};
  std::string visible(old);
  if (std::erase(visible, '\0') > 0 && !is_utf16) {
    return formed;  // It was no text.
  }
  std::vector<std::string> kept;
  if ((is_utf16 || old.starts_with(byte_order_mark)) && !text.starts_with(byte_order_mark)) {
    formed.bytes.insert(0, byte_order_mark);
    kept.emplace_back("byte order mark");
  }
  if (const std::string_view end = usual_line_end(visible); !end.empty()) {
    std::string ended = replace_all(replace_all(formed.bytes, "\r\n", "\n"), "\n", end);
    if (ended != formed.bytes) {
      formed.bytes = std::move(ended);
      kept.emplace_back(end == "\n" ? "LF line ends" : "CRLF line ends");
    }
  }
  if (is_utf16) {
    formed.bytes = to_utf16(to_utf8(formed.bytes), old.starts_with('\xFE'));
    kept.emplace_back("UTF-16 encoding");
  }
  if (!kept.empty()) {
    formed.remark = " The file keeps its " + join(kept, " and its ") + ".";
  }
  if (!is_utf16 && !is_utf8(old)) {
    formed.remark += " It was not in UTF-8, and now is.";
  }
  return formed;
}

}  // namespace perdure
