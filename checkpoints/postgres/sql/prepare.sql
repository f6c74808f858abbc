select pg_advisory_xact_lock(x'70657264'::int, 1);
do $$ begin
  -- Asked first, so that a user who may not create schemas can be given this one.
  if not exists (select from pg_namespace where nspname = 'perdure') then
    create schema perdure;
  end if;
end $$;
create table if not exists format (version bigint not null);
insert into format select 0 where not exists (select from format);
