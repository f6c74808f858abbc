#pragma once

#include <optional>
#include <string_view>

namespace perdure {

// The TZif file of a zone such as Europe/Oslo. The build generates the definition.
[[nodiscard]] std::optional<std::string_view> find_time_zone(std::string_view name);

}  // namespace perdure
