-- Variables for the workspaces of one pool whose names match a pattern.
create table variable_sets (
  name text collate "C" primary key,
  pool text collate "C" not null references pools on delete cascade,
  description text not null,
  patterns text[] not null,
  -- A sealed muster.v1.VariableValues.
  contents bytea not null,
  -- The lowest among all who have written it. Each workspace that uses it is trusted no further.
  trust text not null check (trust in ('operator', 'admin', 'owner')),
  revision integer not null default 1,
  updated_by text not null,
  updated_at timestamptz not null default now()
);

create index variable_sets_in_pool on variable_sets (pool);

-- The latest apply that succeeded while it had the lock. Retention may have deleted it.
alter table workspaces add last_success_id text collate "C";

-- Plans `workspace` after each successful apply of `upstream`.
create table run_triggers (
  workspace text collate "C" not null references workspaces on delete cascade,
  upstream text collate "C" not null references workspaces on delete cascade,
  -- The plans are submitted with this token.
  token_id text collate "C" not null references tokens,
  -- A plan is due while this differs from the upstream's last_success_id.
  seen_apply_id text collate "C",
  -- Why the plan that is due has not been submitted.
  reason text not null default '',
  -- Set if that is a refusal or an error, and not a wait for other runs.
  retry_at timestamptz,
  primary key (workspace, upstream),
  check (workspace <> upstream)
);

create index run_triggers_by_upstream on run_triggers (upstream);

-- The workspace and the apply that set the plan off.
alter table plans add after_workspace text collate "C", add after_apply_id text collate "C";

create index plans_in_order on plans (seq);
create index plans_set_off on plans (workspace, seq) where after_apply_id is not null;
