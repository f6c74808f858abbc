#pragma once

// The patterns under shell's `allow`. They match only a single command of plain and quoted words:
// one in which a shell would find no operator, redirection, substitution, escape or comment. The
// functions are pure.

#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace perdure {

// Refuses a pattern that is not such a command itself, or whose program has a wildcard.
[[nodiscard]] Refusal check_allow_pattern(std::string_view pattern);

// Compares word by word, once the quotes are removed. A last word * stands for any further words.
// Any other word with a wildcard matches one word, as a shell matches a path.
[[nodiscard]] bool is_allowed(const std::vector<std::string>& patterns, std::string_view command);

}  // namespace perdure
