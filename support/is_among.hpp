#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace perdure {

// `words` is a container, or a list in braces.
template <class Words = std::initializer_list<std::string_view>>
[[nodiscard]] bool is_among(std::string_view word, const Words& words) {
  return std::ranges::find(words, word) != std::ranges::end(words);
}

}  // namespace perdure
