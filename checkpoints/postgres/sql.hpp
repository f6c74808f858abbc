#pragma once

// The files of checkpoints/postgres/sql, which the build puts into the binary. Any thread may ask
// for them, and a name that does not exist is a bug.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace perdure {

[[nodiscard]] std::optional<std::string_view> find_sql(std::string_view file);

// What follows "-- name: NAME" in queries.sql or from_format_1.sql.
[[nodiscard]] const std::string& statement(std::string_view name);

// A call of one of the schema's functions, with the parameters from $1 on.
[[nodiscard]] std::string call_of(std::string_view function, std::size_t parameters);

}  // namespace perdure
