#include "checkpoints/postgres/schema.hpp"

#include <fmt/core.h>

#include "checkpoints/records.hpp"

namespace perdure {
namespace {

std::string sql(std::string_view name) { return std::string(find_sql(name).value()); }

// The script at index N takes format N to N + 1.
std::vector<std::string> migrations() {
  return {sql("tables.sql"), sql("from_format_1.sql") + sql("receipts.sql") + sql("leases.sql") +
                                 sql("keys.sql") + sql("log.sql") + sql("notes.sql")};
}

std::int64_t stored_format(Connection& connection, const Deadline& deadline) {
  constexpr std::string_view no_such_table = "42P01";
  try {
    return connection.run("select max(version) from format", {}, deadline).number(0, 0);
  } catch (const SqlError& error) {
    if (error.is(no_such_table)) {
      return 0;
    }
    throw;
  }
}

}  // namespace

void prepare_schema(Connection& connection, const Deadline& deadline) {
  const std::vector<std::string> steps = migrations();
  std::int64_t format = stored_format(connection, deadline);
  if (format < std::ssize(steps)) {
    std::string script = sql("prepare.sql");
    for (std::size_t from = 0; from < steps.size(); ++from) {
      // Another process may have done it while this one waited for the lock.
      script += fmt::format(
          "do $step$ begin if (select version from format) = {} then execute $sql${}$sql$; "
          "update format set version = version + 1; end if; end $step$;",
          from, steps[from]);
    }
    connection.run_script(script, deadline);
    format = stored_format(connection, deadline);
  }
  if (format != std::ssize(steps)) {
    throw other_format("this database", std::to_string(format), std::to_string(steps.size()));
  }
}

}  // namespace perdure
