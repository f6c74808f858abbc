#pragma once

#include <string_view>

#include "checkpoints/postgres/connection.hpp"

namespace perdure {

// Creates the schema `perdure`, or brings it up to this format. A newer one is refused untouched.
void prepare_schema(Connection& connection, const Deadline& deadline);

// The parts of format 1. Each write is one call of a function, so that it takes one round trip, and
// so that a client that freezes is never in the middle of a transaction, holding locks.
extern const std::string_view owners_sql;
extern const std::string_view log_sql;
extern const std::string_view notes_sql;

}  // namespace perdure
