import { query } from "../../support/postgres.js";

/** Spreads what has run so far over the last hour, and gives the charts a day with a shape. */
export async function inventPast(databaseUrl: string) {
  await query(
    databaseUrl,
    `
    select setseed(0.42);
    create temporary table moved as
      select job_id, number, now() - interval '58 minutes' + place * interval '50 minutes' as start,
        (50 + random() * 200) * interval '1 second' as length
      from (select job_id, number, percent_rank() over (order by j.seq, number) as place
        from attempts a join jobs j on j.id = a.job_id where j.kind = 'command') ranked;
    update attempts a set started_at = start, ended_at = case when ended_at is not null then start + length end
      from moved m where (m.job_id, m.number) = (a.job_id, a.number);
    update jobs j set created_at = start - interval '9 seconds', started_at = start,
      ended_at = case when ended_at is not null then start + length end
      from moved m where (m.job_id, m.number) = (j.id, j.attempt);
    update job_events e set time = start + case
        when state in ('blocked', 'queued') then interval '-9 seconds'
        when state in ('allocated', 'running') then interval '0' else length end
      from moved m where m.job_id = e.job_id and m.number = 1;
    update batches b set (created_at, started_at, ended_at) = (
      select min(created_at), min(started_at), case when b.ended_at is not null then max(ended_at) end
      from jobs where batch_id = b.id);

    insert into activity (
      span_seconds, start, pool, queued, active, started, total_wait_ms, longest_wait_ms, succeeded, failed, timed_out,
      lost, canceled
    )
    select span, start, 'ci', queued, least(12, 5 + 12 * load + random() * 2), done, done * wait, wait * (1.4 + random()),
      done, (random() < 0.03 + load / 4)::integer, (random() < 0.02)::integer, (random() < 0.008)::integer,
      (random() < 0.03)::integer
    from (select distinct span_seconds as span from activity) spans,
      generate_series(0, 400) n,
      lateral (select date_bin(span * interval '1 second', now(), 'epoch') - n * span * interval '1 second' as start,
        exp(0 - ((n - 230) / 38.0) ^ 2) + 0.55 * exp(0 - ((n - 85) / 35.0) ^ 2) as load) wave,
      lateral (select (42 * load * (0.85 + random() * 0.15))::integer as queued,
        (1.6 + 3 * load + random() * 2)::integer as done, 900 + 25000 * load * (0.7 + random() * 0.3) as wait) figures
    on conflict (span_seconds, start, pool) do update set (queued, active, succeeded, failed) =
      (excluded.queued, excluded.active, excluded.succeeded, excluded.failed);
    `,
  );
}
