-- Starts the transaction that creates or migrates the schema, and gives the format that it finds.
-- The advisory locks with two keys have 'perd' as the first: 1 is for this, and 2 for sharing.
begin;
set local idle_in_transaction_session_timeout = '30s';  -- A client that freezes must let go.
select pg_advisory_xact_lock(x'70657264'::int, 1);
do $$ begin
  -- Asked first, so that a user who may not create schemas can be given this one.
  if not exists (select from pg_namespace where nspname = 'perdure') then
    create schema perdure;
  end if;
end $$;
create table if not exists format (version bigint not null);
insert into format select 0 where not exists (select from format);
select version from format;
