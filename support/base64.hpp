#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace perdure {

[[nodiscard]] std::string to_base64(std::string_view bytes);

// Nothing unless `text` is padded base64, perhaps in lines.
[[nodiscard]] std::optional<std::string> from_base64(std::string_view text);

}  // namespace perdure
