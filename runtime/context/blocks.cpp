#include "runtime/context/blocks.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {

std::string tagged_block(std::string_view tag, std::string_view about, std::string_view text) {
  if (text.empty()) {
    return {};
  }
  std::string inside = replace_all(text, fmt::format("</{}", tag), fmt::format("<\\/{}", tag));
  for (const std::string_view trusted : {"pinned", "user_said"}) {
    inside = replace_all(inside, fmt::format("<{}", trusted), fmt::format("\\u003c{}", trusted));
  }
  return fmt::format("<{0}>\n{1}\n{2}\n</{0}>", tag, about, inside);
}

}  // namespace perdure
