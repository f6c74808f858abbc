#pragma once

// Creating and migrating the schema `perdure`. Either is one transaction, which processes that
// start together take turns at, so a failure or a crash changes nothing.

#include "checkpoints/postgres/connection.hpp"
#include "checkpoints/postgres/store.hpp"

namespace perdure {

// A newer format is refused untouched. `deadline` is for finding out which format there is.
void prepare_schema(Connection& connection, const Deadline& deadline, const TermsOf& terms_of);

}  // namespace perdure
