#include "checkpoints/postgres/schema.hpp"

#include <fmt/core.h>

#include "checkpoints/records.hpp"

namespace perdure {
namespace {

// The advisory locks with two keys have 'perd' as the first: 1 is for migrating, and 2 for sharing.
constexpr std::string_view preamble = R"(
select pg_advisory_xact_lock(x'70657264'::int, 1);
do $$ begin
  -- Asked first, so that a user who may not create schemas can be given this one.
  if not exists (select from pg_namespace where nspname = 'perdure') then
    create schema perdure;
  end if;
end $$;
create table if not exists format (version bigint not null);
insert into format select 0 where not exists (select from format);
)";

constexpr std::string_view receipts_sql = R"(
-- Each client's last write that changed something, and its answer.
create table receipts (
  client bigint primary key,
  number bigint not null,
  answer json not null,
  written_at timestamptz not null default now()
) with (fillfactor = 20);

-- The lock waits for an earlier copy of the write that is still running. The update makes this
-- answer wait for the disk and any standby, as the first would have.
create function find_receipt(sender bigint, wanted bigint) returns json language plpgsql as $$
declare known json;
begin
  perform pg_advisory_xact_lock(sender);
  update receipts set written_at = now() where client = sender and number >= wanted
  returning answer into known;
  return known;
end $$;

-- A function that changed nothing answers null, and so costs no write.
create function keep_receipt(sender bigint, written bigint, given json) returns json
language plpgsql as $$
begin
  if given is not null then
    insert into receipts values (sender, written, given)
    on conflict (client) do update set number = written, answer = given, written_at = now();
  end if;
  return given;
end $$;

create function drop_receipt(sender bigint) returns void language plpgsql as $$
begin
  set local synchronous_commit = off;
  delete from receipts where client = sender;
end $$;
)";

// The script at index N takes format N to N + 1. Never change one that has been released.
std::vector<std::string> migrations() {
  return {fmt::format("{}{}{}{}", receipts_sql, owners_sql, log_sql, notes_sql)};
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
    std::string script(preamble);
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
