#pragma once

// The keywords that judge a value without looking inside it. Refusals name it by `path`.

#include <cstddef>
#include <string>
#include <string_view>

#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] Refusal check_type(const Json& schema, const Json& value, const std::string& path);

// `value` is a number.
[[nodiscard]] Refusal check_number(const Json& schema, const Json& value, const std::string& path);

// `measure` is what follows "min" and "max" in the keywords; `unit` is what `size` counts.
[[nodiscard]] Refusal check_size(const Json& schema, const std::string& path,
                                 const std::string& measure, std::size_t size,
                                 std::string_view unit);

}  // namespace perdure
