-- When the job wrote a record's first byte, by its agent's clock, in milliseconds since 1970. A segment's records have
-- their own, and earlier versions recorded none.
alter table log_records add time_ms bigint;

-- It rises whenever a user changes or runs the schedule, so that a tick which has read it before starts afresh.
alter table schedules add revision integer not null default 0;

-- The user who submitted it, as a job's demand has it.
alter table pipelines add user_id text collate "C";
update pipelines p set user_id = coalesce((select root_id from tokens where id = p.submitter_token_id), submitter_token_id);
alter table pipelines alter user_id set not null;
