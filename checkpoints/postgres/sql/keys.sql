-- The keys are distinct, and sorted so that all transactions lock them in one order. A null record
-- erases its key.
create function put_keys(changed bytea[], records bytea[]) returns void language plpgsql as $$
begin
  insert into keys select * from unnest(changed, records) u (key, record) where record is not null
  on conflict (key) do update set record = excluded.record;
  delete from keys k using unnest(changed, records) u (key, record)
  where k.key = u.key and u.record is null;
end $$;

create function write_keys(absent bytea, changed bytea[], records bytea[]) returns json
language plpgsql as $$
begin
  if absent <> '' then
    perform pg_advisory_xact_lock(x'70657264'::int, 3);
    if exists (select from keys where key = absent) then
      return null;
    end if;
  end if;
  perform put_keys(changed, records);
  return 'true';
end $$;
