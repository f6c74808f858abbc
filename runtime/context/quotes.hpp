#pragma once

// The user's own words, kept in view as quotations once their turns are folded. No model and no
// knowledge of the language is needed to keep them. The functions change nothing but the Digest
// that they are given.

#include <cstddef>
#include <span>
#include <string>

#include "runtime/context/tally.hpp"

namespace perdure {

// The most that all quotations take, however large the window.
inline constexpr std::size_t most_quoted_tokens = 4000;

// Adds the user's messages among turns that are leaving the prompt.
void add_quotes(Digest& digest, const Session& session, std::span<const Turn> turns);

// In estimated tokens.
struct QuoteShare {
  std::size_t usual = 0;
  std::size_t for_rules = 0;  // What they may take while only rules are left.
};

// Shortens long quotations, and then drops the least important and oldest, until the rest are
// within their share. A message outlasts any earlier one that it may override. Words that go count
// as lost if they are after `summarized`.
void trim_quotes(Digest& digest, QuoteShare share, Seq summarized);

// Whether a message after a rule has been dropped that no summary's writer has read.
[[nodiscard]] bool may_lack_a_reversal(const Session& session, const Digest& digest);

// As the prompt shows them. Empty if there are none.
[[nodiscard]] std::string describe_quotes(const Digest& digest);

}  // namespace perdure
