import type { AllocationId } from "../../model/ids.js";
import type { FinalStateName, JobStateName } from "../../model/states.js";
import { only, type Queries } from "../db/database.js";
import { allOf, interval, type Sql, sql, table } from "../db/sql.js";

export interface JobRow {
  id: string;
  seq: number;
  name: string;
  pool: string;
  state: JobStateName;
  submittedBy: string;
  byAdmin: boolean;
  retries: number;
  allocation: number;
  attempt: number;
  agentId: string | null;
  agentName: string | null;
  avoidAgentId: string | null;
  notBefore: Date | null;
  canceledBy: string | null;
  forced: boolean;
  exitCode: number | null;
  reason: string;
  createdAt: Date;
  startedAt: Date | null;
  endedAt: Date | null;
}

export interface AttemptRow {
  jobId: string;
  number: number;
  allocation: number;
  agentId: string;
  agentName: string;
  state: "running" | FinalStateName;
  timeoutMs: number | null;
  closed: boolean;
  exitCode: number | null;
  reason: string;
  logLimit: number;
  stdoutEnd: number;
  stderrEnd: number;
  logStored: number;
  startedAt: Date;
  endedAt: Date | null;
}

export interface NewJob extends Pick<JobRow, "id" | "name" | "pool" | "retries"> {
  spec: Uint8Array;
}

export interface JobChange extends Pick<JobRow, "id" | "allocation" | "state"> {
  fromState: JobStateName;
  cause: string;
  agentId?: string | null;
  agentName?: string | null;
  avoidAgentId?: string | null;
  exitCode?: number | null;
  delayMs?: number;
  notBefore?: Date;
}

export interface JobFilter {
  states: JobStateName[];
  pools: string[] | null;
  name: string;
  beforeSeq: number | undefined;
}

export interface Submission {
  tokenId: string;
  key: string;
  requestHash: Buffer;
  jobIds: string[];
}

export function insertJobs(tx: Queries, jobs: NewJob[], submittedBy: string, byAdmin: boolean): Promise<JobRow[]> {
  const columns = { id: "text", name: "text", pool: "text", retries: "integer", spec: "bytea" } as const;
  return tx.rows(sql`
    with given as (select * from ${table("given", jobs, columns)}),
    stored as (
      insert into jobs (id, name, pool, retries, state, submitted_by, by_admin, reason)
      select id, name, pool, retries, 'queued', ${submittedBy}, ${byAdmin}, ${`submitted by ${submittedBy}`}
      from given order by ordinal
      returning *
    ),
    specs as (insert into job_specs select id, spec from given),
    events as (insert into job_events (job_id, state, cause) select id, state, reason from stored)
    select * from stored order by seq`);
}

/** Returns the earlier submission with this key, or stores this one. A concurrent twin waits for the first. */
export async function claimSubmission(tx: Queries, submission: Submission): Promise<Submission | undefined> {
  const { tokenId, key, requestHash, jobIds } = submission;
  const stored = await tx.rows(sql`
    insert into submissions (token_id, key, request_hash, job_ids)
    values (${tokenId}, ${key}, ${requestHash}, ${jobIds})
    on conflict do nothing returning 1`);
  if (stored.length > 0) return undefined;
  return (await tx.rows<Submission>(sql`select * from submissions where token_id = ${tokenId} and key = ${key}`))[0];
}

export function selectJobs(db: Queries, ids: string[]): Promise<JobRow[]> {
  return db.rows(sql`select * from jobs where id = any(${ids}) order by seq`);
}

export function selectJobPage(db: Queries, { states, pools, name, beforeSeq }: JobFilter, limit: number) {
  const filter = allOf(
    states.length > 0 && sql`state = any(${states})`,
    pools && sql`pool = any(${pools})`,
    name !== "" && sql`name = ${name}`,
    beforeSeq !== undefined && sql`seq < ${beforeSeq}`,
  );
  return db.rows<JobRow>(sql`select * from jobs where ${filter} order by seq desc limit ${limit}`);
}

/** Locks are taken in one order everywhere: agent, then jobs by ID, then attempts. */
function lockJobsWhere(tx: Queries, condition: Sql): Promise<JobRow[]> {
  return tx.rows(sql`select * from jobs where ${condition} order by id for no key update`);
}

export function lockJobs(tx: Queries, ids: string[]): Promise<JobRow[]> {
  return lockJobsWhere(tx, sql`id = any(${ids})`);
}

export function lockLiveJobsOf(tx: Queries, agentId: string): Promise<JobRow[]> {
  return lockJobsWhere(tx, sql`agent_id = ${agentId} and state in ('allocated', 'running')`);
}

export function lockJobsAllocatedBefore(tx: Queries, time: Date): Promise<JobRow[]> {
  return lockJobsWhere(tx, sql`state = 'allocated' and changed_at < ${time}`);
}

export function lockJobsWithSpecs(tx: Queries, ids: string[]): Promise<(JobRow & { spec: Buffer })[]> {
  return tx.rows(sql`
    select j.*, s.spec from jobs j join job_specs s on s.job_id = j.id
    where j.id = any(${ids}) order by j.id for no key update of j`);
}

export type LiveJob = Pick<JobRow, "id" | "allocation" | "state" | "canceledBy" | "forced">;

/** A JSON array of `LiveJob`, so that it can be read in one statement with its agent. */
export function liveJobsOf(agentId: string | Sql): Sql {
  return sql`(
    select coalesce(json_agg(json_build_object(
      'id', id, 'allocation', allocation, 'state', state, 'canceledBy', canceled_by, 'forced', forced
    ) order by seq), '[]')
    from jobs where agent_id = ${agentId} and state in ('allocated', 'running')
  )`;
}

export async function selectLiveJobsOf(db: Queries, agentId: string): Promise<LiveJob[]> {
  return only(await db.rows<{ jobs: LiveJob[] }>(sql`select ${liveJobsOf(agentId)} as jobs`)).jobs;
}

export async function selectSpec(db: Queries, jobId: string): Promise<Buffer | undefined> {
  return (await db.rows<{ spec: Buffer }>(sql`select spec from job_specs where job_id = ${jobId}`))[0]?.spec;
}

export function selectEvents(db: Queries, jobId: string) {
  return db.rows<{ time: Date; state: JobStateName; cause: string }>(sql`
    select time, state, cause from job_events where job_id = ${jobId} order by seq`);
}

/** Changes each job that still has the expected state and allocation, and records its event. */
export function changeJobsIfUnmoved(tx: Queries, changes: JobChange[]): Promise<JobRow[]> {
  const given = table("c", changes, {
    id: "text",
    allocation: "integer",
    fromState: "text",
    state: "text",
    cause: "text",
    agentId: "text",
    agentName: "text",
    avoidAgentId: "text",
    exitCode: "integer",
    delayMs: "bigint",
    notBefore: "timestamptz",
  });
  return tx.rows(sql`
    with changed as (
      update jobs j
      set state = c.state, reason = c.cause, exit_code = c.exit_code, changed_at = now(),
        agent_id = c.agent_id, agent_name = c.agent_name,
        avoid_agent_id = coalesce(c.avoid_agent_id, j.avoid_agent_id),
        not_before = greatest(now() + ${interval(sql`c.delay_ms`)}, c.not_before),
        allocation = j.allocation + (c.state = 'allocated')::integer,
        attempt = j.attempt + (c.state = 'running')::integer,
        started_at = case when c.state = 'running' then now() else j.started_at end,
        ended_at = case when c.state not in ('blocked', 'queued', 'allocated', 'running') then now() end
      from ${given}
      where j.id = c.id and j.state = c.from_state and j.allocation = c.allocation
      returning j.*
    ),
    events as (insert into job_events (job_id, state, cause) select id, state, reason from changed)
    select * from changed`);
}

export function storeCancelIfRunning(tx: Queries, ids: string[], by: string, force: boolean): Promise<JobRow[]> {
  return tx.rows(sql`
    with changed as (
      update jobs
      set canceled_by = coalesce(canceled_by, ${by}), forced = ${force},
        reason = ${`${force ? "forced cancel" : "cancel"} requested by ${by}`}
      where id = any(${ids}) and state = 'running' and (canceled_by is null or (${force} and not forced))
      returning *
    ),
    events as (insert into job_events (job_id, state, cause) select id, state, reason from changed)
    select * from changed`);
}

export async function releaseDelayedJobs(db: Queries): Promise<number> {
  const released = await db.rows(sql`
    update jobs set not_before = null
    where id in (select id from jobs where not_before <= now() for no key update skip locked)
    returning 1`);
  return released.length;
}

export interface NewAttempt extends Pick<AttemptRow, "jobId" | "number" | "allocation" | "timeoutMs"> {
  fenced: boolean;
  tokenHash: Buffer;
}

export async function insertAttempts(
  tx: Queries,
  attempts: NewAttempt[],
  agent: { id: string; name: string },
  logLimit: number,
): Promise<void> {
  if (attempts.length === 0) return;
  const given = table("a", attempts, {
    jobId: "text",
    number: "integer",
    allocation: "integer",
    timeoutMs: "bigint",
    fenced: "boolean",
    tokenHash: "bytea",
  });
  await tx.rows(sql`
    insert into attempts (job_id, number, allocation, timeout_ms, fenced, token_hash, agent_id, agent_name, log_limit)
    select job_id, number, allocation, timeout_ms, fenced, token_hash, ${agent.id}, ${agent.name}, ${logLimit}
    from ${given}`);
}

export function selectAttempts(db: Queries, jobId: string, number?: number): Promise<AttemptRow[]> {
  const which = allOf(sql`job_id = ${jobId}`, number !== undefined && sql`number = ${number}`);
  return db.rows(sql`select * from attempts where ${which} order by number`);
}

/** Only the attempts that this agent started. */
export function lockOwnAttempts(tx: Queries, agentId: string, allocations: AllocationId[]): Promise<AttemptRow[]> {
  return tx.rows(sql`
    select a.* from attempts a
    join ${table("given", allocations, { jobId: "text", number: "integer" })}
      on a.job_id = given.job_id and a.allocation = given.number
    where a.agent_id = ${agentId} order by a.job_id, a.number for no key update of a`);
}

export interface AttemptEnd extends Pick<AttemptRow, "jobId" | "number" | "state" | "exitCode" | "reason" | "closed"> {
  /** It comes from the agent, and not from the server's giving up on it. */
  reported: boolean;
}

export async function endAttemptsIfOpen(tx: Queries, ends: AttemptEnd[]): Promise<void> {
  if (ends.length === 0) return;
  const given = table("e", ends, {
    jobId: "text",
    number: "integer",
    state: "text",
    exitCode: "integer",
    reason: "text",
    closed: "boolean",
    reported: "boolean",
  });
  await tx.rows(sql`
    update attempts a
    set state = e.state, exit_code = e.exit_code, reason = e.reason, closed = e.closed,
      ended_at = coalesce(a.ended_at, now()),
      token_hash = case when not e.reported then a.token_hash end
    from ${given}
    where a.job_id = e.job_id and a.number = e.number and not a.closed and a.state in ('running', e.state)`);
}

/** Whether an attempt of this agent is running, or could still be running under its lease. */
export async function hasAttemptInPlay(db: Queries, agentId: string, leaseLive: boolean): Promise<boolean> {
  const rows = await db.rows(sql`
    select 1 from attempts
    where token_hash is not null and agent_id = ${agentId} and (state = 'running' or ${leaseLive}) limit 1`);
  return rows.length > 0;
}

export async function selectJobIdsEndedBefore(db: Queries, time: Date, limit: number): Promise<string[]> {
  const rows = await db.rows<{ id: string }>(
    sql`select id from jobs where ended_at < ${time} order by ended_at limit ${limit}`,
  );
  return rows.map(({ id }) => id);
}

export async function deleteJobs(db: Queries, ids: string[]): Promise<number> {
  return (await db.rows(sql`delete from jobs where id = any(${ids}) returning 1`)).length;
}

/** A key stays for as long as any of its jobs does. */
export async function deleteSubmissionsBefore(db: Queries, time: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from submissions where (token_id, key) in (
      select token_id, key from submissions
      where created_at < ${time} and not exists (select from jobs where id = any(job_ids))
      order by created_at limit ${limit}
    ) returning 1`);
  return deleted.length;
}
