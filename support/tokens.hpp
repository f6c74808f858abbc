#pragma once

// Estimates tokens without a vocabulary. The result depends on the text alone, and any thread may
// ask.

#include <cstddef>
#include <string_view>

namespace perdure {

// Counts the pieces that byte-pair encoders start from: words, digit groups, punctuation and
// characters of other scripts. Unlike characters / 4, it holds for code, hashes and Chinese.
[[nodiscard]] std::size_t estimate_tokens(std::string_view text);

// The longest start of `text` that is estimated at no more than `tokens`.
[[nodiscard]] std::string_view head_tokens(std::string_view text, std::size_t tokens);

}  // namespace perdure
