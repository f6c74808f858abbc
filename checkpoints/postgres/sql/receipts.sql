-- How a write that is sent twice happens once.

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

-- An answer that names a session was for one who held it. Whoever removes the session holds it now,
-- so nobody waits for that answer. A receipt that is locked is being written over.
create function blank_receipts(session text) returns void language sql as $$
  update receipts set answer = '[]' where client in (
    select client from receipts
    where answer::jsonb @> any (array[
      jsonb_build_array(session), jsonb_build_object('session', session),
      jsonb_build_array(jsonb_build_object('session', session))])
    for update skip locked)
$$;

create function drop_receipt(sender bigint) returns void language plpgsql as $$
begin
  set local synchronous_commit = off;
  delete from receipts where client = sender;
end $$;
