// For a build without libpq.

#include "checkpoints/postgres/store.hpp"
#include "support/error.hpp"

namespace perdure {

std::unique_ptr<Store> open_postgres_store(const std::string&, const std::string&, const TermsOf&) {
  throw bad_input(
      "this build has no PostgreSQL store; install libpq's headers (libpq-dev), and build it "
      "again");
}

}  // namespace perdure
