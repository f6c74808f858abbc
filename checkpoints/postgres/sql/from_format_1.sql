-- What takes format 1 to format 2. Its notes are read here, and written anew on the ordered keys.

-- name: retire_format_1
-- A process of the older version can write no more once its functions are gone.
lock table sessions, backlog, scopes, notes, stamps, models, vectors, history_marks, history
in exclusive mode;
do $$
declare old regprocedure;
begin
  for old in select oid from pg_proc where pronamespace = 'perdure'::regnamespace loop
    execute 'drop function ' || old;
  end loop;
end $$;

-- name: old_scopes
select name, last, decode(thread, 'hex') from scopes;

-- name: old_stamps
select name, stamp from stamps where scope = $1;

-- name: old_notes
select number, time, record from notes where scope = $1 and number > $2 order by number limit $3;

-- name: old_models
select model from models where scope = $1;

-- name: old_vectors
select number, record from vectors where scope = $1 and model = $2 and number > $3
order by number limit $4;

-- name: old_backlog
select session, due, indexed, queued from backlog;

-- name: drop_format_1
-- The index of a session's history is made again from its log, when it is next needed.
drop table backlog, scopes, notes, stamps, models, vectors, history_marks, history;
alter table sessions drop column listed_at;
