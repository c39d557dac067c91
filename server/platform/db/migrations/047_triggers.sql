-- A job file that a repository's pushes or pull requests run, with all that its jobs may have.
create table triggers (
  repo_id text collate "C" not null references repos on delete cascade,
  name text collate "C" not null,
  file text not null,
  on_push boolean not null,
  on_pull_request boolean not null,
  branches text[] not null,
  only_jobs text[] not null,
  pools text[] not null check (cardinality(pools) > 0),
  secrets text[] not null,
  audiences text[] not null,
  set_by text not null,
  set_at timestamptz not null default now(),
  primary key (repo_id, name)
);

-- What came of a trigger at a commit. It outlasts its trigger, so that a pipeline's status is still reported.
create table trigger_runs (
  repo_id text collate "C" not null references repos on delete cascade,
  ref text collate "C" not null,
  commit text collate "C" not null,
  trigger_name text collate "C" not null,
  -- That of the head when the run began.
  version bigint not null,
  status_context text not null,
  -- The pipeline, or its latest retry. Without one, `problem` says why.
  pipeline_id text collate "C" references pipelines on delete cascade,
  problem text not null default '',
  -- What the commit's status last said of the pipeline, and whether it has said how that ended.
  reported text not null default '',
  is_settled boolean not null,
  created_at timestamptz not null default now(),
  primary key (repo_id, ref, commit, trigger_name)
);

create index trigger_runs_by_pipeline on trigger_runs (pipeline_id);
create index trigger_runs_by_age on trigger_runs (repo_id, trigger_name, created_at);
create index trigger_runs_unsettled on trigger_runs (created_at) where not is_settled;

-- The retry of a pipeline that has ended is a new pipeline, which takes over the commit's status.
create or replace function follow_pipeline_retry() returns trigger language plpgsql as $$
begin
  update trigger_runs set pipeline_id = new.retried_as, reported = '', is_settled = false where pipeline_id = new.id;
  return null;
end
$$;

create trigger pipelines_retried after update of retried_as on pipelines
  for each row when (new.retried_as is not null) execute function follow_pipeline_retry();
