#pragma once

// What std::ranges::to will do in C++23.

#include <algorithm>
#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace perdure {

// What `function` gives for each item, in order. It may be a pointer to a member.
template <std::ranges::sized_range Range, class Function>
[[nodiscard]] auto map_to_vector(const Range& range, Function function) {
  using Result = std::invoke_result_t<Function&, std::ranges::range_reference_t<const Range>>;
  std::vector<std::remove_cvref_t<Result>> results;
  results.reserve(std::ranges::size(range));
  std::ranges::transform(range, std::back_inserter(results), std::ref(function));
  return results;
}

}  // namespace perdure
