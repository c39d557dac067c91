alter table pools
  -- How many jobs one user may have allocated or running. 0 means any number.
  add max_per_user integer not null default 0 check (max_per_user >= 0),
  -- The highest priority that anyone but an admin may give.
  add max_priority integer not null default 0;

-- Whoever has used a priority can go on doing so.
update pools p set max_priority = used.priority
from (
  select pool, max((demand -> 'priority')::integer) as priority from jobs
  where trust in ('operator', 'planner') and demand ? 'priority' group by pool
) used
where used.pool = p.name and used.priority > 0;

-- When each user was last allocated a job, which decides between users who hold equally much.
create table served_users (
  pool text collate "C" not null,
  user_id text collate "C" not null,
  served_at timestamptz not null,
  primary key (pool, user_id)
) with (fillfactor = 50);

-- A job's demand now names its user, so that each user has queues of their own. The oldest jobs have only a token's name.
with owned as (
  select j.id, coalesce(t.root_id, j.submitter_token_id, j.submitted_by) as user_id
  from jobs j left join tokens t on t.id = j.submitter_token_id where j.ended_at is null
)
update jobs j
set demand = demand || jsonb_build_object('userId', owned.user_id),
  demand_key = left(md5(demand_key || owned.user_id), length(demand_key))
from owned where owned.id = j.id;
