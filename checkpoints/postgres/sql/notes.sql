-- Eight bytes of number, two of length and one of count.
create function posting(number bigint, length bigint, terms bigint[], counts bytea, term bigint)
returns bytea language sql immutable as $$
  select int8send(number) || substr(int4send(least(length, 65535)::int), 3)
      || substr(counts, array_position(terms, term), 1)
$$;

create function remove_vectors(doomed bytea) returns json language plpgsql as $$
begin
  perform from scopes where name = doomed for update;
  delete from vectors where scope = doomed;
  delete from models where scope = doomed;
  return 'true';
end $$;

create function remove_scope(doomed bytea) returns json language plpgsql as $$
declare removed bigint;
begin
  perform remove_vectors(doomed);
  delete from notes where scope = doomed;
  get diagnostics removed = row_count;
  delete from stamps where scope = doomed;
  delete from scopes where name = doomed;
  return to_json(removed);
end $$;

-- Gives the scope's totals without those notes, for the caller to store once.
create function drop_notes(s scopes, numbers bigint[]) returns scopes language plpgsql as $$
declare doomed bigint; size bigint;
begin
  -- One by one: where most scopes are small, the plan for a list reads the whole scope.
  foreach doomed in array numbers loop
    delete from vectors where scope = s.name and number = doomed;
    delete from notes where scope = s.name and number = doomed returning length into size;
    if found then
      s.notes := s.notes - 1;
      s.length := s.length - size;
    end if;
  end loop;
  if s.last = any (numbers) then
    s.thread := null;
  end if;
  return s;
end $$;

-- The scope's row is its lock. Answers with how many notes were added and removed.
create function change_notes(change json) returns json language plpgsql as $$
declare c record; n record; old notes; s scopes; doomed text; before bigint;
        added bigint := 0; removed bigint;
begin
  select * into c from json_to_record(change) as (
    scope bytea, origin text, clears boolean, removed text[], added json, name bytea, stamp bytea);
  insert into scopes (name) values (c.scope) on conflict (name) do update set name = c.scope
  returning * into s;
  before := s.notes;
  if c.clears then
    s := drop_notes(s, array(select number from notes where origin = c.origin and scope = s.name));
    delete from stamps where scope = s.name and origin = c.origin;
  end if;
  foreach doomed in array coalesce(c.removed, '{}') loop
    select * into old from notes where scope = s.name and id = doomed;
    continue when not found;
    s := drop_notes(s, array[old.number]);
    update stamps set stamp = null where scope = s.name and origin = old.origin;
    delete from stamps where scope = s.name and origin = old.origin
      and not exists (select from notes where origin = old.origin and scope = s.name);
  end loop;
  removed := before - s.notes;

  for n in select * from json_to_recordset(c.added) as (
    id text, origin text, thread text, "time" bigint, text_sum bigint, length bigint, terms bigint[],
    counts bytea, terms_sum bigint, record bytea, distance bigint)
  loop
    select * into old from notes where scope = s.name and id = n.id;
    if found then
      continue when old.record = n.record;
      s := drop_notes(s, array[old.number]);
    end if;
    s.last := s.last + case when n.thread = s.thread then 1 else n.distance end;
    s.thread := n.thread;
    s.notes := s.notes + 1;
    s.length := s.length + n.length;
    insert into notes values (s.name, s.last, n.id, n.origin, n.time, n.text_sum, n.length, n.terms,
                              n.counts, n.terms_sum, n.record);
    added := added + 1;
  end loop;

  if c.stamp is not null then
    insert into stamps values (s.name, c.origin, c.name, c.stamp)
    on conflict (scope, origin) do update set name = c.name, stamp = c.stamp;
  end if;
  if s.notes = 0 and not exists (select from stamps where scope = s.name) then
    perform remove_scope(s.name);
  else
    update scopes set notes = s.notes, length = s.length, last = s.last, thread = s.thread
    where name = s.name;
  end if;
  return json_build_array(added, removed);
end $$;

create function add_vectors(target bytea, maker text, maker_name text, seen bigint,
                            numbers bigint[], text_sums bigint[], records bytea[]) returns json
language plpgsql as $$
declare mark models; newest bigint;
begin
  perform from scopes where name = target for update;
  select * into mark from models where scope = target and model = maker;
  if coalesce(mark.embedded, 0) <> seen then
    return null;
  end if;
  mark.size := coalesce(mark.size, length(records[1]));
  if exists (select from unnest(records) r where length(r) <> mark.size) then
    raise '% gave vectors of another size before', maker_name using errcode = 'PD003';
  end if;
  -- The scope was emptied, and numbers its notes anew.
  if exists (select from unnest(numbers, text_sums) u (number, text_sum) where u.text_sum <> (
               select text_sum from notes where scope = target and number = u.number)) then
    return null;
  end if;
  with stored as (
    insert into vectors select target, u.number, maker, u.record
    from unnest(numbers, records) u (number, record)
    where (select true from notes where scope = target and number = u.number)
    returning number)
  select max(number) into newest from stored;
  if newest is not null then
    insert into models values (target, maker, newest, mark.size)
    on conflict (scope, model) do update set embedded = newest;
  end if;
  return 'true';
end $$;

create function work_off(writer text, seen bigint, seen_due bigint, changes json, upto bigint,
                         finished boolean) returns json language plpgsql as $$
begin
  update backlog set indexed = upto, queued = not (finished and due = seen_due)
  where session = writer and queued and indexed = seen;
  if not found then
    return null;
  end if;
  perform change_notes(change) from json_array_elements(changes) change;
  return 'true';
end $$;

-- An owner that has been succeeded may still get here, with texts that are indexed already.
create function add_history(writer text, texts_given json, upto bigint, last_reply bigint)
returns json language plpgsql as $$
declare mark history_marks;
begin
  insert into history_marks (session) values (writer)
  on conflict (session) do update set session = writer returning * into mark;
  with stored as (
    insert into history select writer, * from json_to_recordset(texts_given) as t (
      number bigint, length bigint, terms bigint[], counts bytea, terms_sum bigint)
    where t.number > mark.indexed returning length)
  update history_marks h
  set indexed = upto, reply = last_reply, texts = h.texts + (select count(*) from stored),
      length = h.length + (select coalesce(sum(length), 0) from stored)
  where session = writer and h.indexed <= upto;
  return 'true';
end $$;

create function remove_history(doomed text) returns json language plpgsql as $$
begin
  delete from history_marks where session = doomed;
  delete from history where session = doomed;
  return 'true';
end $$;

create function remove_notes_of(doomed text, its_origin text) returns void language plpgsql as $$
begin
  delete from backlog where session = doomed;
  perform remove_history(doomed);
  perform change_notes(json_build_object(
    'scope', '\x' || encode(scope, 'hex'), 'origin', its_origin, 'clears', true))
  from (select distinct scope from notes where origin = its_origin order by scope) written;
end $$;
