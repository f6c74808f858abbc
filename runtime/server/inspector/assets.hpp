#pragma once

#include <optional>
#include <string_view>

namespace perdure {

// A file of runtime/server/inspector/assets, which the build puts into the binary.
[[nodiscard]] std::optional<std::string_view> find_asset(std::string_view name);

}  // namespace perdure
