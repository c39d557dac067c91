alter table tokens
  drop constraint tokens_origin_check,
  add constraint tokens_origin_check
    check (origin in ('admin', 'dev', 'built-in', 'machine', 'person', 'trust-rule', 'repo'));

-- A repository on a forge. Its jobs are submitted with the token of the same ID, whose secret nobody knows.
-- Rows are locked in this order: that token, the repository, its heads, and then whatever a job locks.
create table repos (
  id text collate "C" primary key references tokens on delete cascade,
  name text collate "C" not null unique,
  forge text not null check (forge in ('gitea', 'github')),
  -- Its page, without ".git".
  url text not null,
  -- The forge's own ID for it, which stays the same when it is renamed.
  remote_id text not null,
  -- Whose the forge's token is.
  account text not null,
  default_branch text not null,
  -- The forge's token and the webhook's secret.
  sealed bytea not null,
  poll_interval_ms integer not null check (poll_interval_ms > 0),
  created_by text not null,
  created_at timestamptz not null default now(),
  -- When the last webhook event came.
  event_at timestamptz,
  sync_at timestamptz not null default now(),
  -- Counts the requests for a sync, so that one which comes during a sync is not taken as served by it.
  sync_requests bigint not null default 0,
  -- Counts the syncs that have begun. Only the latest may store what it has read.
  sync_number bigint not null default 0,
  -- When the last sync without a problem began.
  synced_at timestamptz,
  sync_problem text not null default '',
  failing_since timestamptz,
  -- The forge has asked for no calls to its API until then.
  paused_until timestamptz,
  -- Set by a restore: the next sync records where the branches are, and sets nothing off.
  skips_missed boolean not null default false
);

-- The pools whose workspaces and jobs may have a repository's files.
create table repo_pools (
  repo_id text collate "C" not null references repos on delete cascade,
  pool text collate "C" not null references pools on delete cascade,
  primary key (repo_id, pool)
);

-- Where each branch and pull request was when it was last read.
create table repo_heads (
  repo_id text collate "C" not null references repos on delete cascade,
  ref text collate "C" not null,
  commit text not null,
  -- For a pull request, the branch that it is to be merged into.
  branch text not null,
  state text not null check (state in ('open', 'waiting', 'ignored', 'closed', 'merged')),
  -- The number of the sync that last changed one of the three above.
  version bigint not null,
  changed_at timestamptz not null default now(),
  pull jsonb,
  -- The latest go-ahead.
  allowed_commit text,
  allowed_by text,
  primary key (repo_id, ref)
);

-- The heads whose latest change a consumer has yet to act on.
create table repo_deliveries (
  repo_id text collate "C" not null,
  ref text collate "C" not null,
  consumer text collate "C" not null,
  -- Where the head was before the first of the changes that have piled up. Null if it is new.
  previous_commit text,
  due_at timestamptz not null default now(),
  tries integer not null default 0,
  problem text not null default '',
  primary key (repo_id, ref, consumer),
  foreign key (repo_id, ref) references repo_heads on delete cascade
);

-- The latest word on each commit status. `due_at` is null once the forge has it.
create table repo_statuses (
  repo_id text collate "C" not null references repos on delete cascade,
  commit text collate "C" not null,
  context text collate "C" not null,
  state text not null check (state in ('pending', 'success', 'failure', 'error')),
  description text not null,
  -- A page of the dashboard.
  path text not null,
  revision integer not null default 1,
  changed_at timestamptz not null default now(),
  due_at timestamptz default now(),
  tries integer not null default 0,
  problem text not null default '',
  primary key (repo_id, commit, context)
);

create index repo_statuses_due on repo_statuses (repo_id, due_at) where due_at is not null;

-- A pull request's one comment. Its text is composed as it is sent, since it names what the database keeps encrypted.
create table repo_comments (
  repo_id text collate "C" not null,
  ref text collate "C" not null,
  comment_id bigint,
  sent_digest text,
  revision integer not null default 1,
  due_at timestamptz default now(),
  tries integer not null default 0,
  problem text not null default '',
  primary key (repo_id, ref),
  foreign key (repo_id, ref) references repo_heads on delete cascade
);

create index repo_comments_due on repo_comments (repo_id, due_at) where due_at is not null;
