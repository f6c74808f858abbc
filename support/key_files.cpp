#include "support/key_files.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t shortest_key = 16;

// A sequence whose stated length is that of the file.
bool is_der(std::string_view bytes) {
  const auto at = [&](std::size_t i) -> std::size_t {
    return static_cast<unsigned char>(bytes[i]);
  };
  return at(0) == 0x30 &&
         (at(1) + 2 == bytes.size() || (at(1) == 0x81 && at(2) + 3 == bytes.size()) ||
          (at(1) == 0x82 && (at(2) << 8U) + at(3) + 4 == bytes.size()));
}

// Such as hex or Base64, on one line or on several, and perhaps after a label and a colon.
bool is_encoded(std::string_view text) {
  const auto is_of_a_key = [](char c) {
    return is_alphanumeric(c) || std::string_view("+/=_-.:~\r\n").find(c) != std::string_view::npos;
  };
  return !text.empty() && lines(text).front().size() >= shortest_key &&
         std::ranges::all_of(text, is_of_a_key);
}

}  // namespace

bool has_key_name(std::string_view path) { return fold_case(tail(path, 4)) == ".key"; }

bool is_key_file(std::string_view path, std::string_view content) {
  if (content.size() < shortest_key || content.size() > max_key_file_bytes || !has_key_name(path)) {
    return false;
  }
  const auto has = [&](std::string_view mark) {
    return content.find(mark) != std::string_view::npos;
  };
  const bool is_raw = !is_utf8(content) && !content.starts_with("PK") && content.size() % 8 == 0 &&
                      content.size() <= 4096;
  return is_raw || is_der(content) || is_encoded(trim(without_byte_order_mark(content))) ||
         has("OpenVPN Static key") || has("AGE-SECRET-KEY-") || has("GITCRYPTKEY") ||
         has("secret \"");
}

}  // namespace perdure
