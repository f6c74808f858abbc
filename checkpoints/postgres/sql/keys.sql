-- The ordered keys, on which indexes and notes are kept. A row of a listing has its SESSION/NAME.
create table keys (key bytea primary key, record bytea not null, listing text collate "C");
create index on keys (listing) where listing is not null;

-- The keys are distinct, and sorted so that all transactions lock them in one order. A null record
-- erases its key.
create function put_keys(changed bytea[], records bytea[]) returns void language plpgsql as $$
begin
  insert into keys (key, record)
  select * from unnest(changed, records) u (key, record) where record is not null
  on conflict (key) do update set record = excluded.record;
  delete from keys k using unnest(changed, records) u (key, record)
  where k.key = u.key and u.record is null;
end $$;

-- Answers null, and changes nothing, unless each watched key still has the record that was seen. An
-- absent key has no row to lock, so each is locked by its hash too.
create function write_keys(watched bytea[], seen bytea[], erased_from bytea[], erased_to bytea[],
                           changed bytea[], records bytea[]) returns json language plpgsql as $$
declare present bytea;
begin
  for i in 1 .. cardinality(watched) loop
    perform pg_advisory_xact_lock(x'6b657973'::int,
      ('x' || left(encode(sha256(watched[i]), 'hex'), 8))::bit(32)::int);
    select record into present from keys where key = watched[i] for update;
    if present is distinct from seen[i] then
      return null;
    end if;
  end loop;
  for i in 1 .. cardinality(erased_from) loop
    delete from keys where key >= erased_from[i] and key < erased_to[i];
  end loop;
  perform put_keys(changed, records);
  return 'true';
end $$;

create function put_listings(names text[], owners text[], listed bytea[], records bytea[])
returns void language plpgsql as $$
begin
  if cardinality(names) > 0 then
    delete from keys where listing = any (names);
    insert into keys select * from unnest(listed, records, owners)
    on conflict (key) do update set record = excluded.record, listing = excluded.listing;
  end if;
end $$;

create function write_listings(unless_present bytea, names text[], owners text[], listed bytea[],
                               records bytea[]) returns json language plpgsql as $$
begin
  if write_keys(array[unless_present], '{null}', '{}', '{}', '{}', '{}') is null then
    return null;
  end if;
  perform put_listings(names, owners, listed, records);
  return 'true';
end $$;
