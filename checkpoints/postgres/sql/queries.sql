-- The statements that the store sends. Each follows its name, and is one round trip.

-- name: settings
-- Whatever the server's defaults are:
-- - A commit is on disk when it is answered. A stricter setting, for standbys, is kept.
-- - Each statement in a function sees what was committed while it waited for a lock.
-- - A plan is made once, perhaps while the tables are empty, so it has to go by the indexes.
-- - A client that has vanished holds its locks for seconds, and not for hours.
-- The store fills in the braces: whether they are for one transaction only, and a condition.
select set_config(name, value, {local})
from (values ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),
             ('search_path', 'perdure'),
             ('default_transaction_isolation', 'read committed'),
             ('plan_cache_mode', 'force_generic_plan'),
             ('enable_seqscan', 'off'), ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
             ('jit', 'off'),
             ('tcp_keepalives_idle', '3'), ('tcp_keepalives_interval', '1'),
             ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '10000')) as settings (name, value)
where {condition}

-- name: isolate
-- For this transaction alone. It has to come before any query.
set transaction_isolation = 'read committed'

-- name: sync_commit
-- Some functions commit without waiting for the disk, as the store makes up for a crash when it has
-- to connect again. A pooler hides that crash, so through one every commit waits.
select set_config('synchronous_commit',
                  replace(current_setting('synchronous_commit'), 'off', 'on'), true)

-- name: format
select max(version) from format;

-- name: set_format
update format set version = $1;

-- name: holder_of
select h.id, h.site from sessions s join holders h on h.id = s.holder
where s.id = $1 and h.expires_at > clock_timestamp();

-- name: suspect_holders
select id, site = $1, expires_at <= clock_timestamp() from holders
where site = $1 or expires_at <= clock_timestamp();

-- name: inbox
select number, record from letters where session = $1 order by number;

-- name: sessions
-- Ids are ASCII.
select id from sessions where id >= $1 and id < $1 || chr(127) and summary is not null order by id;

-- name: leftovers
select id from sessions s
where summary is null and exists (select from holds where session = s.id) order by id;

-- name: head
select number, record, seq, epoch, summary, posted from sessions left join letters on session = id
where id = $1 and summary is not null order by number;

-- name: batches
-- Those under the id $2, with the links of their reader $1 at the same instant. Past the first
-- megabyte, no further batch is sent.
select (select links($1, false)), first, last, author, record from (select) always left join (
  select first, last, coalesce(author, session) as author, record,
         sum(length(record)) over (order by last) - length(record) as bytes_before
  from (select * from batches where session = $2 and last >= $3 order by last limit $4) following
) counted on bytes_before < 1000000
order by last;

-- name: snapshot
-- Likewise.
select links($1, false), coalesce(author, session), record
from (select) always left join snapshots on session = $2 and turn = $3;

-- name: blob
select record from blobs where hash = $1;

-- name: links
select links($1, $2);

-- name: keys
-- With the place of each row's range, from 1.
select key, record, place from unnest($1::bytea[], $2::bytea[]) with ordinality r (low, high, place),
  lateral (select * from keys where key >= low and key < high order by key limit $3) found
order by place, key;
