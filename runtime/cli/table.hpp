#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/json.hpp"

namespace perdure {

// A value as one short line; empty for null.
[[nodiscard]] std::string cell(const Json& value);

// "1.5 MB"
[[nodiscard]] std::string size_text(std::uint64_t bytes);

// One column for each key, headed by it.
[[nodiscard]] std::string table(const Json& rows, const std::vector<std::string>& keys);

// Empty if the body is.
[[nodiscard]] std::string section(std::string_view title, const std::string& body);

}  // namespace perdure
