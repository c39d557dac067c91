-- The branch that a workspace follows. Its folder is the workspace's working directory.
create table repo_workspaces (
  workspace text collate "C" primary key references workspaces on delete cascade,
  repo_id text collate "C" not null references repos on delete cascade,
  branch text not null,
  watch text[] not null
);

create index repo_workspaces_branch on repo_workspaces (repo_id, branch);

-- A workspace that a change of a branch or a pull request has touched, and for which no plan could be submitted.
create table repo_plan_refusals (
  repo_id text collate "C" not null references repos on delete cascade,
  ref text collate "C" not null,
  workspace text collate "C" not null references workspaces on delete cascade,
  head_version bigint not null,
  problem text not null,
  primary key (repo_id, ref, workspace)
);

alter table plans
  add column repo_id text collate "C" references repos on delete set null,
  add column ref text collate "C",
  add column head_version bigint,
  add column revision jsonb,
  -- It is a pull request's, and is never applied.
  add column proposed boolean not null default false,
  add column superseded boolean not null default false,
  add column author_ids text[] not null default '{}',
  -- The status that its commit was last given, and when to look whether that still holds. Null once it is final.
  add column reported text,
  add column report_at timestamptz;

create index plans_ref on plans (repo_id, ref, workspace, seq) where repo_id is not null;
create index plans_report_at on plans (report_at) where report_at is not null;
