create table policies (
  name text collate "C" primary key,
  -- Null for every pool.
  pool text collate "C" references pools on delete cascade,
  -- Patterns of workspaces' names.
  workspaces text[] not null,
  advisory boolean not null,
  -- The text of each file, by its path.
  files jsonb not null,
  -- A digest of the name, the files and `advisory`. A check counts only for the revision that made it.
  revision text not null,
  updated_by text not null,
  updated_at timestamptz not null default now()
);

-- A policy's latest verdict on a plan. It outlasts the policy, and lasts as long as the plan.
create table policy_checks (
  plan_id text collate "C" not null references plans on delete cascade,
  policy text collate "C" not null,
  revision text not null,
  advisory boolean not null,
  outcome text not null check (outcome in ('passed', 'failed', 'error')),
  -- Encrypted, since they quote the plan.
  messages bytea not null,
  primary key (plan_id, policy)
);

-- Who let the plan's latest apply past which revisions of policies, and why.
alter table plans add policy_override jsonb;

-- Plans and workspaces learn through these two functions what policies ask of them.
create or replace function list_policies(workspace_name text, workspace_pool text)
returns table (name text, advisory boolean, revision text, updated_at timestamptz) language sql stable as $$
  select p.name, p.advisory, p.revision, p.updated_at from policies p
  where (p.pool is null or p.pool = workspace_pool) and exists (
    select from unnest(p.workspaces) pattern where workspace_name like replace(replace(pattern, '_', '\_'), '*', '%')
  )
$$;

create or replace function list_policy_checks(checked_plan_id text)
returns table (policy text, advisory boolean, revision text, outcome text) language sql stable as $$
  select c.policy, c.advisory, c.revision, c.outcome from policy_checks c where c.plan_id = checked_plan_id collate "C"
$$;
