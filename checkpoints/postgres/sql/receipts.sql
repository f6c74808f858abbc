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

create function drop_receipt(sender bigint) returns void language plpgsql as $$
begin
  set local synchronous_commit = off;
  delete from receipts where client = sender;
end $$;
