#pragma once

// Interfaces have many words for the same operations and things, and a model cannot know which one
// an author chose.

#include <string>
#include <vector>

namespace perdure {

// The stems that may stand for the stem `term`, in no order.
[[nodiscard]] const std::vector<std::string>& synonyms_of(const std::string& term);

}  // namespace perdure
