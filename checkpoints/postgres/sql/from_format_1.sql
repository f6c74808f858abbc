create table keys (key bytea primary key, record bytea not null);

do $$
declare old regprocedure;
begin
  for old in select oid from pg_proc where pronamespace = 'perdure'::regnamespace loop
    execute 'drop function ' || old;
  end loop;
end $$;
