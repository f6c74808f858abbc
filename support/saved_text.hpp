#pragma once

// Text and JSON as people save them. What is wrong is thrown as bad input that starts with
// "NAME:LINE: ", or with "line LINE: " if `name` is empty. It quotes nothing, since a line may hold
// a secret.

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] Error error_at_line(std::string_view name, std::size_t line,
                                  std::string_view message);

// as_typed(), for bytes that have to be text in UTF-8.
[[nodiscard]] std::string saved_text(std::string_view bytes, std::string_view name);

// `text` is one value, from saved_text().
[[nodiscard]] Json saved_json(std::string_view text, std::string_view name);

// The same for an editor's settings, which may have comments and trailing commas.
[[nodiscard]] Json saved_settings(std::string_view text, std::string_view name);

// `text` has a value on each line that is not blank. An Error from `take` is given that line.
void read_json_lines(std::string_view text, std::string_view name,
                     const std::function<void(Json)>& take);

}  // namespace perdure
