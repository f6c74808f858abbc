#pragma once

// Finds values in text however they are encoded, in one pass whatever their number. A Spellings
// that is no longer added to may be used by any thread.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

class Spellings {
 public:
  // The longest spelling that starts at one place. The views last as long as the Spellings.
  struct Match {
    std::size_t at = std::string_view::npos;
    std::size_t size = 0;  // 0 if none is there whole.
    std::string_view replacement;
    std::string_view unfinished;  // The replacement of one that the end of the text cuts short.
  };

  // As it is, escaped for JSON, percent-encoded in any part, or broken into lines. `value` has at
  // least two bytes.
  void add_text(std::string_view value, const std::string& replacement);

  // In either alphabet, wherever it stands in the bytes that were encoded.
  void add_base64(std::string_view value, const std::string& replacement);

  // The first at or after `from`.
  [[nodiscard]] Match find(std::string_view text, std::size_t from) const;

 private:
  struct Spelling {
    std::string text;
    std::string replacement;
    bool is_loose = false;  // It may have percent escapes and line ends in it.
  };

  void add(Spelling spelling);
  [[nodiscard]] Match match_at(std::string_view text, std::size_t at) const;

  std::vector<Spelling> spellings_;
  // For each byte that can start a spelling, a bit for the low six bits of each that can be next.
  std::array<std::uint64_t, 256> followers_{};
};

}  // namespace perdure
