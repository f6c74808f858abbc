-- The tables that both formats have. keys.sql adds the one of format 2.

-- Each client's last write that changed something, and its answer.
create table receipts (
  client bigint primary key,
  number bigint not null,
  answer json not null,
  written_at timestamptz not null default now()
) with (fillfactor = 20);

create sequence epochs;

-- A process that may hold sessions.
create table holders (
  id bigint primary key,
  site text not null,
  process text not null,  -- Its host and process id, for people.
  expires_at timestamptz not null
) with (fillfactor = 20);

-- Most commits change no indexed column, and the spare room lets them stay in their page.
create table sessions (
  id text collate "C" primary key,
  epoch bigint not null,
  holder bigint,
  seq bigint not null default 0,
  summary bytea,  -- Null until the session exists: the row then only says who may create it.
  posted bigint not null default 0,
  drained bigint not null default 0,
  agent text collate "C" not null default '',
  runnable boolean not null default false,
  pokes bigint not null default 0,
  poked boolean not null default false,
  queued_at timestamptz,
  committed_at timestamptz,
  contested_at timestamptz,
  takeovers bigint not null default 0,
  parent text collate "C",
  shared bigint,
  shared_turn bigint
) with (fillfactor = 70);
create index on sessions (holder) where holder is not null;
create index on sessions (parent) where parent is not null;
create index sessions_to_claim on sessions (agent, queued_at)
  where holder is null and agent <> '' and (runnable or poked);

create table letters (
  session text collate "C",
  number bigint,
  record bytea not null,
  primary key (session, number)
);

-- `author` is set in a record that a fork has inherited, and names whose checksum it has.
create table batches (
  session text collate "C",
  last bigint,
  first bigint not null,
  author text collate "C",
  record bytea not null,
  primary key (session, last)
) with (autovacuum_vacuum_scale_factor = 0.02);

create table snapshots (
  session text collate "C",
  turn bigint,
  author text collate "C",
  record bytea not null,
  primary key (session, turn)
);

create table blobs (hash text collate "C" primary key, record bytea not null);

-- The first event of a session that needs a blob.
create table holds (
  session text collate "C",
  hash text collate "C",
  seq bigint not null,
  primary key (session, hash)
);
create index on holds (hash);

-- They are compressed already.
alter table batches alter record set storage external;
alter table snapshots alter record set storage external;
alter table blobs alter record set storage external;
