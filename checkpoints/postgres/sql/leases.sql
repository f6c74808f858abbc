-- Who holds which session, and which sessions want a worker.

-- When a sleeping session is runnable again, in milliseconds by the workers' clocks.
alter table sessions add wake_at bigint;
create index sessions_to_wake on sessions (agent, wake_at)
  where holder is null and wake_at is not null;

-- An agent's queue has a lane for each user. A session that has a place under an agent's quota is
-- `placed_as` that agent. One that waits for a place outside the queue `wishes_for` the agent's, or
-- for the agent's and then the lane's name.
alter table sessions add lane text collate "C" not null default '----------------',
                     add placed_as text collate "C", add wishes_for text collate "C";
drop index sessions_to_claim;
create index sessions_to_claim on sessions (agent, lane, queued_at)
  where holder is null and agent <> '' and (runnable or poked);
create index sessions_placed on sessions (placed_as, lane) where placed_as is not null;
create index sessions_wishing on sessions (wishes_for) where wishes_for is not null;

-- Not synced: the first session that it takes is, and brings this to the disk too.
create function enrol(me bigint, my_site text, my_process text, lease bigint) returns void
language plpgsql as $$
begin
  set local synchronous_commit = off;
  insert into holders values (me, my_site, my_process, clock_timestamp() + lease * interval '1 ms')
  on conflict do nothing;
  -- Those of clients that died. None retries a write for nearly so long.
  delete from receipts where client in (
    select client from receipts where written_at < now() - interval '1 hour'
    for update skip locked);
end $$;

create function renew(me bigint, lease bigint) returns boolean language plpgsql as $$
begin
  update holders set expires_at = clock_timestamp() + lease * interval '1 ms'
  where id = me and expires_at > clock_timestamp();
  return found;
end $$;

-- The lock keeps an eviction from missing the sessions that this transaction takes.
create function require_lease(me bigint, taking boolean) returns void language plpgsql as $$
begin
  if taking then
    perform from holders where id = me and expires_at > clock_timestamp() for key share;
  else
    perform from holders where id = me and expires_at > clock_timestamp();
  end if;
  if not found then
    raise 'the lease has run out' using errcode = 'PD002';
  end if;
end $$;

create function as_taken(s sessions) returns json language sql as $$
  select json_build_object(
    'session', s.id, 'epoch', s.epoch, 'pokes', s.pokes, 'takeovers', s.takeovers,
    'has_mail', s.posted > s.drained, 'agent', s.agent, 'lane', s.lane,
    'contested_ago', floor(extract(epoch from clock_timestamp() - s.contested_at) * 1000)::bigint)
$$;

create function own(me bigint, wanted text) returns json language plpgsql as $$
declare s sessions;
begin
  perform require_lease(me, true);
  if exists (select from sessions where id = wanted and holder is not null) then
    return null;
  end if;
  insert into sessions as old (id, epoch, holder) values (wanted, nextval('epochs'), me)
  on conflict (id) do update set epoch = nextval('epochs'), holder = me where old.holder is null
  returning * into s;
  return case when found then as_taken(s) end;
end $$;

-- Whoever counts an agent's places holds this until it has taken some.
create function lock_places(of_agent text) returns void language sql as $$
  select pg_advisory_xact_lock(x'706c6163'::int,
    ('x' || left(encode(sha256(convert_to(of_agent, 'UTF8')), 'hex'), 8))::bit(32)::int)
$$;

-- How many are free under a limit, up to `most`: of all the agent's places, or of one lane's.
create function free_places(of_agent text, of_lane text, places bigint, most bigint) returns bigint
language plpgsql as $$
begin
  if places = 0 or of_lane = '----------------' then
    return most;
  end if;
  return greatest(0, least(most, places - (
    select count(*) from sessions where placed_as = of_agent
      and lane between coalesce(of_lane, '') and coalesce(of_lane, 'g'))));
end $$;

-- The same for a claim, which leaves one free for those who wait outside the queue.
create function claimable_places(of_agent text, of_lane text, places bigint, most bigint)
returns bigint language plpgsql as $$
declare is_wished boolean := places > 0 and exists (
  select from sessions where wishes_for = of_agent || coalesce(of_lane, ''));
begin
  return greatest(0, free_places(of_agent, of_lane, places, most + is_wished::int) - is_wished::int);
end $$;

-- The first sessions of the lanes that follow `last_lane`, going round until `room` lanes have had
-- some. It steps from lane to lane in the index, so a long one costs no more than a short one.
create function lane_heads(of_agent text, quota text, per_user bigint, last_lane text,
                           unwanted text[], room bigint)
returns table (session text, depth bigint, visit bigint, since timestamptz) language plpgsql as $$
declare here text collate "C" := last_lane; has_wrapped boolean := false; visits bigint := 0;
begin
  while visits < room loop
    select lane into here from sessions
    where holder is null and agent <> '' and (runnable or poked) and agent = of_agent and lane > here
    order by lane limit 1;
    exit when has_wrapped and (here is null or here > last_lane);
    if here is null then
      has_wrapped := true;
      here := '';
      continue;
    end if;
    return query select id::text collate "default", row_number() over (order by queued_at), visits,
                        queued_at from (
      select id, queued_at from sessions
      where holder is null and agent <> '' and (runnable or poked) and agent = of_agent
        and lane = here and id <> all (unwanted)
      order by queued_at limit claimable_places(quota, here, per_user, room)
      for update skip locked) heads;
    visits := visits + found::int;
  end loop;
end $$;

-- `quotas` has the agent whose places each name takes, or null. All transactions lock those in one
-- order.
create function claim(me bigint, agents text[], quotas text[], limits bigint[], user_limits bigint[],
                      last_lanes text[], unwanted text[], most bigint, moment bigint)
returns json language plpgsql as $$
declare chosen text[]; answer json;
begin
  update sessions set runnable = true, wake_at = null, queued_at = to_timestamp(wake_at / 1000.0)
  where id in (select c.id from unnest(agents) a, lateral (
    select id from sessions where holder is null and wake_at <= moment and agent = a
    order by wake_at limit 1000 for update skip locked) c);
  perform lock_places(quota) from (
    select quota from unnest(quotas) quota where quota is not null order by 1) sorted;
  chosen := array(
    select c.session
    from unnest(agents, quotas, limits, user_limits, last_lanes)
        u (a, quota, total, per_user, last_lane),
      claimable_places(quota, null, total, most) room, lateral (
        select session, since, row_number() over (order by depth, visit) as turn
        from lane_heads(a, quota, per_user, last_lane, unwanted, room) order by turn limit room) c
    order by c.turn, c.since limit most);
  if cardinality(chosen) > 0 then
    perform require_lease(me, true);
    with taken as (
      update sessions s set epoch = nextval('epochs'), holder = me,
                            placed_as = quotas[array_position(agents, agent)]
      where id = any (chosen) returning as_taken(s) as one, id)
    select json_agg(one order by array_position(chosen, id)) into answer from taken;
  end if;
  return answer;
end $$;

create function leave_place(me bigint, held text, since bigint) returns json language plpgsql as $$
begin
  update sessions set placed_as = null
  where id = held and epoch = since and holder = me and placed_as is not null;
  if not found then
    return null;
  end if;
  notify perdure;
  return 'true';
end $$;

create function take_place(me bigint, held text, since bigint, of_agent text, of_lane text,
                           total bigint, per_user bigint) returns json language plpgsql as $$
declare wish text;
begin
  perform require_lease(me, false);
  if exists (select from sessions
             where id = held and epoch = since and placed_as = of_agent and lane = of_lane) then
    return 'true';
  end if;
  perform lock_places(of_agent);
  perform leave_place(me, held, since);
  wish := case when free_places(of_agent, of_lane, per_user, 1) = 0 then of_agent || of_lane
               when free_places(of_agent, null, total, 1) = 0 then of_agent end;
  update sessions set placed_as = case when wish is null then of_agent end, lane = of_lane,
                      wishes_for = wish
  where id = held and epoch = since and holder = me
    and (wish is null or wishes_for is distinct from wish);
  return case when found and wish is null then 'true'::json end;
end $$;

-- A session's subagents are named ID:..., and ';' is the character after ':'.
create function family_has_mail(root text) returns boolean language sql stable as $$
  select exists (select from letters where session = root)
      or exists (select from letters where session > root || ':' and session < root || ';')
$$;

-- No worker needs to look at a session whose holder has drained the letters that poked it.
create function vacate(ids text[]) returns void language plpgsql as $$
declare wanted boolean; unborn boolean;
  frees_place boolean := exists (select from sessions where id = any (ids) and placed_as is not null);
begin
  with freed as (
    update sessions set holder = null, placed_as = null, wishes_for = null,
                        poked = poked and family_has_mail(id)
    where id = any (ids) returning *)
  select bool_or(agent <> '' and (runnable or poked)), bool_or(summary is null)
  into wanted, unborn from freed;
  if unborn then
    delete from sessions s where id = any (ids) and summary is null
      and not exists (select from holds where session = s.id);
  end if;
  if wanted or frees_place then
    notify perdure;
  end if;
end $$;

-- Not synced. If a crash undoes it, hold_only or an eviction does it again.
create function release(held text, since bigint) returns void language plpgsql as $$
begin
  set local synchronous_commit = off;
  perform vacate(array(select id from sessions where id = held and epoch = since for update));
end $$;

create function hold_only(me bigint, held text[]) returns json language plpgsql as $$
begin
  perform vacate(array(select id from sessions where holder = me and id <> all (held)
                       order by id for update));
  return 'true';
end $$;

create function leave(me bigint) returns void language plpgsql as $$
begin
  set local synchronous_commit = off;
  delete from holders where id = me;
  perform hold_only(me, '{}');
end $$;

-- One that is not known to be dead may still have calls running, and its sessions are contested. The
-- new epoch fences it. One whose rows are locked is left for the next time, and stalls nobody.
create function evict(dead bigint[]) returns json language plpgsql set lock_timeout = 500 as $$
declare candidate bigint; contested boolean; ids text[];
begin
  for candidate in select id from holders where id = any (dead) or expires_at <= clock_timestamp()
                   order by id loop
    begin
      delete from holders where id = candidate
        and (id = any (dead) or expires_at <= clock_timestamp())
      returning id <> all (dead) into contested;
      continue when not found;
      ids := array(select id from sessions where holder = candidate order by id for update);
      update sessions set epoch = nextval('epochs'), takeovers = takeovers + contested::int,
                          contested_at = case when contested then committed_at else contested_at end
      where id = any (ids);
      perform vacate(ids);
    exception when lock_not_available then
      null;
    end;
  end loop;
  return 'true';
end $$;

-- Rows are locked in the order of their ids, here as in a commit, and a root's is the lower.
create function post(recipient text, root text, next bigint, letter bytea, listing_names text[],
                     listing_owners text[], listing_keys bytea[], listing_records bytea[])
returns json language plpgsql as $$
begin
  perform from sessions where id = root for update;
  update sessions set posted = next
  where id = recipient and summary is not null and posted = next - 1;
  if not found then
    return null;
  end if;
  insert into letters values (recipient, next, letter);
  perform put_listings(listing_names, listing_owners, listing_keys, listing_records);
  update sessions set pokes = pokes + 1, poked = true,
                      queued_at = case when runnable or poked then queued_at else now() end
  where id = root;
  perform pg_notify('perdure', recipient);
  return 'true';
end $$;
