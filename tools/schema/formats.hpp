#pragma once

// The values of the `format` keyword that are enforced.

#include <string_view>

namespace perdure {

struct Format {
  std::string_view name;
  std::string_view example;
  bool (*fits)(std::string_view text);  // Takes bounded time, and is safe on any thread.
};

// Null for a format that is only passed to the model.
[[nodiscard]] const Format* find_format(std::string_view name);

}  // namespace perdure
