#pragma once

#include <string_view>

#include "checkpoints/postgres/connection.hpp"

namespace perdure {

// Creates the schema `perdure`, or brings it up to this format. A newer one is refused untouched.
void prepare_schema(Connection& connection, const Deadline& deadline);

// A file of checkpoints/postgres/sql, which the build puts into the binary.
[[nodiscard]] std::optional<std::string_view> find_sql(std::string_view name);

}  // namespace perdure
