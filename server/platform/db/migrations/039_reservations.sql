-- When the room that a queued job reserves first kept another user's job waiting. It then keeps its turn.
alter table jobs add reserved_at timestamptz;

-- Every live job names its user. The condition says so only to keep other statements from choosing this index.
create index jobs_of_user on jobs (pool, (demand ->> 'userId'))
  where state in ('allocated', 'running') and demand ? 'userId';
