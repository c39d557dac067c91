import type { JobStateName } from "../../model/states.js";
import { only, type Queries, type Transaction } from "../db/database.js";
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

/** What a transition needs of a job. Every column that is read costs time on the way to each start. */
export type LockedJob = Pick<
  JobRow,
  "id" | "pool" | "state" | "retries" | "allocation" | "attempt" | "agentId" | "agentName" | "canceledBy"
>;

export const LOCKED_JOB = sql`id, pool, state, retries, allocation, attempt, agent_id, agent_name, canceled_by`;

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
function lockJobsWhere(tx: Queries, condition: Sql): Promise<LockedJob[]> {
  return tx.rows(sql`select ${LOCKED_JOB} from jobs where ${condition} order by id for no key update`);
}

export function lockJobs(tx: Queries, ids: string[]): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`id = any(${ids})`);
}

export function lockLiveJobsOf(tx: Queries, agentId: string): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`agent_id = ${agentId} and state in ('allocated', 'running')`);
}

export function lockJobsAllocatedBefore(tx: Queries, time: Date): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`state = 'allocated' and changed_at < ${time}`);
}

export function lockJobsWithSpecs(tx: Queries, ids: string[]): Promise<(LockedJob & { spec: Buffer })[]> {
  return tx.rows(sql`
    select ${LOCKED_JOB}, s.spec from jobs j join job_specs s on s.job_id = j.id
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

/** Changes the jobs and records their events. It fails unless each has the expected state and allocation. */
export function changeJobsIfUnmoved(tx: Transaction, changes: JobChange[]): void {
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
  tx.write(sql`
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
      returning j.id, j.state, j.reason
    ),
    events as (insert into job_events (job_id, state, cause) select id, state, reason from changed)
    select insist(count(*) = ${changes.length}, 'a job changed while it was locked') from changed`);
}

export function storeCancelIfRunning(tx: Queries, ids: string[], by: string, force: boolean) {
  return tx.rows<Pick<JobRow, "id" | "agentId">>(sql`
    with changed as (
      update jobs
      set canceled_by = coalesce(canceled_by, ${by}), forced = ${force},
        reason = ${`${force ? "forced cancel" : "cancel"} requested by ${by}`}
      where id = any(${ids}) and state = 'running' and (canceled_by is null or (${force} and not forced))
      returning *
    ),
    events as (insert into job_events (job_id, state, cause) select id, state, reason from changed)
    select id, agent_id from changed`);
}

export async function releaseDelayedJobs(db: Queries): Promise<number> {
  const released = await db.rows(sql`
    update jobs set not_before = null
    where id in (select id from jobs where not_before <= now() for no key update skip locked)
    returning 1`);
  return released.length;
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
