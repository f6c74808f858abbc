-- Events, snapshots and blobs. Each write is one call of a function, so that it takes one round trip,
-- and so that a client that freezes is never in the middle of a transaction, holding locks.

-- The ancestry of a session, of its ancestors and perhaps of its forks, as JSON. The rules that
-- follow from these are in checkpoints/forks.hpp.
create function links(asked text, with_forks boolean) returns text language plpgsql stable as $$
begin
  return (
    with recursive line as (
      select id, parent, shared, shared_turn from sessions where id = asked and summary is not null
      union select s.id, s.parent, s.shared, s.shared_turn from line, sessions s
      where s.id = line.parent)
    select coalesce(json_agg(json_build_array(id, parent, shared, shared_turn) order by id), '[]')
    from (select * from line union all
          select id, parent, shared, shared_turn from sessions
          where with_forks and parent = asked) linked);
end $$;

-- Carries out a Sharing.
create function share(
  copy_to text[], copy_from text[], copy_firsts bigint[], copy_lasts bigint[],
  link_ids text[], link_parents text[], link_shares bigint[], link_turns bigint[]
) returns void language plpgsql as $$
begin
  for i in 1 .. cardinality(copy_to) loop
    insert into holds as old select copy_to[i], hash, seq from holds
    where session = copy_from[i] and seq between copy_firsts[i] and copy_lasts[i]
    on conflict (session, hash) do update set seq = excluded.seq where excluded.seq < old.seq;
  end loop;
  update sessions s set parent = nullif(u.parent, ''), shared = u.shared, shared_turn = u.turn
  from unnest(link_ids, link_parents, link_shares, link_turns) u (id, parent, shared, turn)
  where s.id = u.id;
end $$;

-- Answers with the sessions that have letters. A commit of blobs alone has a null summary. It
-- answers null, and changes nothing, if the links from which a fork was planned have changed.
create function commit_all(
  me bigint,
  ids text[], epochs bigint[], expectations bigint[], seqs bigint[], summaries bytea[],
  agents text[], runnables boolean[], drains bigint[], pokes_seen bigint[],
  wake_times bigint[], lanes text[],
  cut_ids text[], cut_from bigint[],
  batch_ids text[], batch_lasts bigint[], batch_firsts bigint[], batch_records bytea[],
  snapshot_ids text[], snapshot_turns bigint[], snapshot_records bytea[],
  blob_hashes text[], blob_records bytea[],
  hold_ids text[], hold_hashes text[], hold_seqs bigint[],
  index_keys bytea[], index_records bytea[],
  listing_names text[], listing_owners text[], listing_keys bytea[], listing_records bytea[],
  parents text[], links_seen text[],
  copy_to text[], copy_from text[], copy_firsts bigint[], copy_lasts bigint[],
  link_ids text[], link_parents text[], link_shares bigint[], link_turns bigint[]
) returns json language plpgsql as $$
declare moved text[]; mail json;
begin
  perform require_lease(me, false);
  -- Whatever comes to depend on what others have stored shares this lock, and removal takes it.
  if cardinality(hold_ids) + cardinality(parents) > 0 then
    perform pg_advisory_xact_lock_shared(x'70657264'::int, 2);
  end if;
  for i in 1 .. cardinality(parents) loop
    if links(parents[i], false) <> links_seen[i] then
      return null;
    end if;
  end loop;
  -- A subagent's owner holds only its root, so its row may have gone with the release.
  if 0 = any (expectations) then
    insert into sessions (id, epoch)
    select id, epoch from unnest(ids, epochs, expectations) u (id, epoch, expected)
    where expected = 0 on conflict do nothing;
  end if;

  with changed as (
    update sessions s
    set seq = u.seq, summary = coalesce(u.summary, s.summary), agent = coalesce(u.agent, s.agent),
        runnable = coalesce(u.runnable, s.runnable), lane = coalesce(u.lane, s.lane),
        wake_at = case when u.summary is null then s.wake_at else u.wake_at end,
        drained = greatest(s.drained, least(u.drained, s.posted)),
        poked = s.poked and s.pokes > u.pokes, committed_at = clock_timestamp(),
        queued_at = case when u.runnable and not s.runnable then clock_timestamp()
                         else s.queued_at end
    from unnest(ids, epochs, expectations, seqs, summaries, agents, runnables, drains,
                pokes_seen, wake_times, lanes)
      u (id, epoch, expected, seq, summary, agent, runnable, drained, pokes, wake_at, lane)
    where s.id = u.id and s.epoch = u.epoch and s.seq = u.expected
    returning s.id, s.posted > s.drained as has_mail)
  select coalesce(array_agg(id), '{}'), coalesce(json_agg(id) filter (where has_mail), '[]')
  into moved, mail from changed;
  if cardinality(moved) < cardinality(ids) then
    raise 'another process took session % over',
      (select min(id) from unnest(ids) id where id <> all (moved)) using errcode = 'PD001';
  end if;

  if cardinality(hold_ids) > 0 then
    -- Not an upsert, which would lock the blobs that all sessions of an agent share.
    insert into blobs select * from unnest(blob_hashes, blob_records) on conflict do nothing;
    update blobs b set record = u.record from unnest(blob_hashes, blob_records) u (hash, record)
    where b.hash = u.hash and b.record <> u.record;
    insert into holds as old select * from unnest(hold_ids, hold_hashes, hold_seqs)
    on conflict (session, hash) do update set seq = excluded.seq where excluded.seq < old.seq;
  end if;
  if cardinality(parents) > 0 then
    perform share(copy_to, copy_from, copy_firsts, copy_lasts,
                  link_ids, link_parents, link_shares, link_turns);
  end if;
  for i in 1 .. cardinality(cut_ids) loop
    delete from batches where session = cut_ids[i] and last >= cut_from[i];
  end loop;
  insert into batches (session, last, first, record)
  select * from unnest(batch_ids, batch_lasts, batch_firsts, batch_records);
  if cardinality(snapshot_ids) > 0 then
    insert into snapshots (session, turn, record)
    select * from unnest(snapshot_ids, snapshot_turns, snapshot_records)
    on conflict (session, turn) do update set record = excluded.record, author = null;
  end if;
  if 0 < any (drains) then
    delete from letters l using unnest(ids, drains) u (id, drained)
    where l.session = u.id and l.number <= u.drained;
  end if;
  if cardinality(index_keys) > 0 then
    perform put_keys(index_keys, index_records);
  end if;
  if cardinality(listing_names) > 0 then
    perform put_listings(listing_names, listing_owners, listing_keys, listing_records);
  end if;
  return mail;
end $$;

-- Carries out an Inheritance, and the removal of the session's notes. It answers null, and
-- changes nothing, if the links or the keys from which those were made have changed.
create function remove_session(
  me bigint, doomed text, since bigint, links_seen text, heir text, upto bigint, upto_turn bigint,
  copy_to text[], copy_from text[], copy_firsts bigint[], copy_lasts bigint[],
  link_ids text[], link_parents text[], link_shares bigint[], link_turns bigint[],
  watched bytea[], seen bytea[], erased_from bytea[], erased_to bytea[], changed bytea[],
  records bytea[]
) returns json language plpgsql as $$
declare gone sessions; hashes text[];
begin
  perform require_lease(me, false);
  perform pg_advisory_xact_lock(x'70657264'::int, 2);
  select * into gone from sessions where id = doomed for update;
  if gone.epoch <> since then
    raise 'another process took session % over', doomed using errcode = 'PD001';
  end if;
  if links(doomed, true) <> links_seen then
    return null;
  end if;
  if write_keys(watched, seen, erased_from, erased_to, changed, records) is null then
    return null;
  end if;
  if heir <> '' then
    update batches set session = heir, author = coalesce(author, session)
    where session = doomed and last <= upto;
    update snapshots set session = heir, author = coalesce(author, session)
    where session = doomed and turn <= upto_turn;
    perform share(copy_to, copy_from, copy_firsts, copy_lasts,
                  link_ids, link_parents, link_shares, link_turns);
  end if;
  with dropped as (delete from holds where session = doomed returning hash)
  select array_agg(hash) into hashes from dropped;
  delete from blobs b where hash = any (hashes)
    and not exists (select from holds where hash = b.hash);
  delete from batches where session = doomed;
  delete from snapshots where session = doomed;
  delete from letters where session = doomed;
  delete from keys where listing >= doomed || '/' and listing < doomed || '0';
  delete from sessions where id = doomed;
  perform blank_receipts(doomed);
  -- The name stays its owner's until that one lets go.
  if gone.holder is not null then
    insert into sessions (id, epoch, holder) values (doomed, gone.epoch, gone.holder);
  end if;
  return 'true';
end $$;
