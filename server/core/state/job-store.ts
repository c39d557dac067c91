import type { KindName } from "../../../model/spec/rules.js";
import type { JobStateName } from "../../../model/states.js";
import type { Trust } from "../../base/access/trust.js";
import type { PlaceFilter } from "../../base/pools/access.js";
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { allOf, interval, msAgo, type Row, type Sql, sql, table } from "../../platform/db/sql.js";
import { countEndedMembers, type ListFilter } from "./batch-store.js";
import { IS_CLAIMED } from "./claim-store.js";
import { jobMatchesSearch } from "./job-search.js";
import type { Demand } from "./placement.js";
import { jobMatchesSubmitter } from "./submitter-store.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    jobs: { kind: KindName; trust: Trust; demand: Demand; claim: "offered" | "recalled" };
    job_events: { state: JobStateName };
  }
}

/** The migrations explain each column. */
export const JOB = columns("jobs");
export type JobRow = Row<typeof JOB>;

/** The columns that a transition needs. The list is kept short, because every column that is read delays each start. */
export const LOCKED_JOB = columns(
  "jobs",
  `id, pool, workspace, kind, state, retries, allocation, attempt, agent_id, agent_name, canceled_by, group_name, awaited, batch_id,
  member_index, may_run_until, awaits_release, backoff_ms, claim`,
);

/** How long a running job has run, or any other has been queued. It is read wherever an attempt may start or end. */
const ELAPSED = sql`
  greatest(0, 1000 * date_part('epoch',
    now() - case when state = 'running' then started_at else coalesce(queued_at, created_at) end
  )) ${as("elapsed_ms", "float8")}`;

export type LockedJob = Row<typeof LOCKED_JOB> & Partial<Row<typeof ELAPSED>>;
export type StartingJob = Awaited<ReturnType<typeof lockJobsWithSpecs>>[number];

export interface JobChange extends Pick<JobRow, "id" | "allocation" | "state"> {
  fromState: JobStateName;
  cause: string;
  agentId?: string | null;
  agentName?: string | null;
  avoidAgentId?: string | null;
  exitCode?: number | null;
  plainExit?: boolean;
  delayMs?: number;
  notBefore?: Date;
  /** Set for a member that ends: how many more members of its batch end after it in the same statement. */
  laterEndings?: number;
  /** For an allocation that its agent may claim. */
  claim?: "offered";
  /** Set if the job's claim turns out to have started, to the cause for that event. It may have ended too. */
  claimStart?: string;
  /** When the attempt started and ended, if its agent has said. */
  startedMsAgo?: number;
  endedMsAgo?: number;
  /** Set if an attempt starts: how long the job had been queued by then. */
  waitMs?: number;
}

export interface JobFilter extends ListFilter {
  /** For jobs, this takes the place of `pools`. */
  places: PlaceFilter;
  afterSeq?: number;
  withoutMembers?: boolean;
}

/** The members of a batch share its spec. */
export function getSpecId({ id, batchId }: Pick<JobRow, "id" | "batchId">): string {
  return batchId ?? id;
}

export function selectJobs(db: Queries, ids: string[]): Promise<JobRow[]> {
  return db.rows(sql`select ${JOB} from jobs where id = any(${ids}) order by seq`);
}

export function selectJobPage(db: Queries, wanted: JobFilter, limit: number) {
  const { states, places, name, search, endedSince, beforeSeq, afterSeq, withoutMembers, ids, submitter } = wanted;
  const filter = allOf(
    submitter && jobMatchesSubmitter(submitter),
    ids && sql`id = any(${ids})`,
    states.length > 0 && sql`state = any(${states})`,
    places.toSql(sql`pool`, sql`workspace`),
    name !== "" && sql`name = ${name}`,
    beforeSeq !== undefined && sql`-seq > ${-beforeSeq}`,
    afterSeq !== undefined && sql`-seq < ${-afterSeq}`,
    endedSince && sql`ended_at >= ${endedSince}`,
    withoutMembers && sql`batch_id is null`,
    search !== "" && jobMatchesSearch(search),
  );
  // Only `-seq` can use the index of all jobs, which must not be walked in search of a few IDs.
  return db.rows(
    sql`select ${JOB} from jobs where ${filter} order by ${ids ? sql`seq desc` : sql`-seq`} limit ${limit}`,
  );
}

/** Locks are taken in one order everywhere: agent, then jobs by ID, then attempts and batches. */
function lockJobsWhere(tx: Queries, condition: Sql): Promise<LockedJob[]> {
  return tx.rows(sql`select ${LOCKED_JOB}, ${ELAPSED} from jobs where ${condition} order by id for no key update`);
}

export function lockJobs(tx: Queries, ids: string[]): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`id = any(${ids})`);
}

export function lockAgentJobs(tx: Queries, agentId: string): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`agent_id = ${agentId} and state in ('allocated', 'running')`);
}

/** Nothing more can be done about a recalled claim until its agent answers, or is given up on. */
export const IS_UNRECALLED_ALLOCATION = sql`state = 'allocated' and claim is distinct from 'recalled'`;
export const PRIORITY = sql`coalesce((demand -> 'priority')::integer, 0)`;
/** A member of an all-or-nothing batch is never preempted, since taking it back would cancel the whole batch. */
export const IS_PREEMPTIBLE = sql`${IS_UNRECALLED_ALLOCATION} and not demand ? 'together'`;

export function lockPreemptibleJobs(tx: Queries, agentId: string, priority: number): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`agent_id = ${agentId} and ${IS_PREEMPTIBLE} and ${PRIORITY} < ${priority}`);
}

export function lockJobsAllocatedBefore(tx: Queries, time: Date): Promise<LockedJob[]> {
  return lockJobsWhere(tx, sql`${IS_UNRECALLED_ALLOCATION} and changed_at < ${time}`);
}

export function lockJobsPastQueueDeadline(tx: Queries, limit: number): Promise<JobRow[]> {
  return tx.rows(sql`
    select ${JOB} from jobs where state = 'queued' and queue_deadline <= now() and not awaits_release
    order by queue_deadline limit ${limit} for no key update skip locked`);
}

/** Also locks `otherIds`, so that all are locked in ID order. Those jobs come without their specs. */
export function lockJobsWithSpecs(tx: Queries, ids: string[], otherIds: string[]) {
  return tx.rows(sql`
    select ${LOCKED_JOB}, ${ELAPSED}, ${columns("jobs", "member_count, item, target_agent_name, trust")},
      case when id = any(${ids}) then (select spec from specs where id = coalesce(j.batch_id, j.id)) end
        ${as("spec", "bytea | null")}
    from jobs j where id = any(${[...ids, ...otherIds]}) order by id for no key update`);
}

/** A job that is allocated to an agent, or running on it. */
export type AgentJob = Pick<
  JobRow,
  "id" | "allocation" | "state" | "canceledBy" | "forced" | "ready" | "awaitsRelease" | "claim"
>;

/**
 * The column `jobs`, with an agent's jobs as JSON, so that they can be read in one statement with the agent. Allocations
 * come in the order in which they were made, since the agent fills its slots in that order.
 */
export function buildAgentJobsJson(agentId: string | Sql) {
  return sql`(
    select coalesce(json_agg(json_build_object(
      'id', id, 'allocation', allocation, 'state', state, 'canceledBy', canceled_by, 'forced', forced, 'ready', ready,
      'awaitsRelease', awaits_release, 'claim', claim
    ) order by state = 'allocated', changed_at, ${PRIORITY} desc, seq), '[]')
    from jobs where agent_id = ${agentId} and state in ('allocated', 'running')
  ) ${as("jobs", json<AgentJob[]>())}`;
}

export async function selectAgentJobs(db: Queries, agentId: string): Promise<AgentJob[]> {
  return (await db.one(sql`select ${buildAgentJobsJson(agentId)}`)).jobs;
}

export async function selectLatestEvents(db: Queries, jobId: string, limit: number) {
  const newestFirst = await db.rows(sql`
    select ${columns("job_events", "time, state, cause")} from job_events
    where job_id = ${jobId} order by seq desc limit ${limit}`);
  return newestFirst.reverse();
}

/**
 * Changes the jobs, and records their events and counts. The transaction fails unless each job has the expected state and
 * allocation, and no claim that the change overlooks. Only `moveJobs` may call this.
 */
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
    plainExit: "boolean",
    delayMs: "bigint",
    notBefore: "timestamptz",
    laterEndings: "integer",
    claim: "text",
    claimStart: "text",
    startedMsAgo: "bigint",
    endedMsAgo: "bigint",
    waitMs: "float8",
  });
  const starts = sql`(c.state = 'running' or c.claim_start is not null)`;
  const leavesUnstarted = sql`(c.from_state = 'allocated' and c.claim_start is null)`;
  const startedAt = msAgo(sql`c.started_ms_ago`);
  const notBefore = sql`greatest(now() + ${interval(sql`c.delay_ms`)}, c.not_before)`;
  tx.write(sql`
    with changed as (
      update jobs j
      set state = c.state, reason = c.cause, exit_code = c.exit_code, plain_exit = coalesce(c.plain_exit, false),
        changed_at = now(), agent_id = c.agent_id, agent_name = c.agent_name,
        avoid_agent_id = coalesce(c.avoid_agent_id, j.avoid_agent_id),
        not_before = ${notBefore}, may_run_until = c.not_before, parked = false,
        ready = false, backoff_ms = coalesce(c.delay_ms, j.backoff_ms), claim = c.claim,
        queue_deadline = case when c.state in ('allocated', 'running') or ${leavesUnstarted} then j.queue_deadline
          else greatest(now(), ${notBefore}) + ${interval(sql`j.queue_timeout_ms`)} end,
        queued_at = case when c.state = 'queued' and not ${leavesUnstarted} then greatest(now(), ${notBefore})
          else j.queued_at end,
        end_rank = case when c.later_endings is not null then ${countEndedMembers(sql`j.batch_id`)} - c.later_endings end,
        allocation = j.allocation + (c.state = 'allocated')::integer,
        attempt = j.attempt + ${starts}::integer,
        started_at = case when ${starts} then ${startedAt}
          when c.from_state = 'running' then least(j.started_at, ${startedAt}) else j.started_at end,
        ended_at = case when c.state not in ('blocked', 'queued', 'allocated', 'running')
          then greatest(j.started_at, ${msAgo(sql`c.ended_ms_ago`)}) end
      from ${given}
      where j.id = c.id and j.state = c.from_state and j.allocation = c.allocation
        and (c.claim_start is not null or not ${IS_CLAIMED})
      returning j.id, j.state, j.reason, j.pool, j.started_at, c.claim_start, c.wait_ms
    ),
    steps as (
      select id, pool, 'running' as state, claim_start as cause, started_at as time, wait_ms
      from changed where claim_start is not null
      union all
      select id, pool, state, reason, now(), case when state = 'running' then wait_ms end
      from changed where claim_start is null or state <> 'running'
    ),
    counts as (
      insert into job_counts (pool, state, count, total_wait_ms, longest_wait_ms)
      select pool, state, count(*), sum(wait_ms), max(wait_ms) from steps
      where state not in ('blocked', 'queued', 'allocated') group by pool, state
    ),
    events as (insert into job_events (job_id, time, state, cause) select id, time, state, cause from steps)
    select insist(count(*) = ${changes.length}, 'a job changed while it was locked') from changed`);
}

/** A claimed job counts as running, since it may be. */
export function storeCancelIfRunning(tx: Queries, ids: string[], by: string, force: boolean) {
  return tx.rows(sql`
    with changed as (
      update jobs j
      set canceled_by = coalesce(canceled_by, ${by}), forced = ${force},
        claim = case when state = 'allocated' then 'recalled' end,
        reason = ${`${force ? "forced cancel" : "cancel"} requested by ${by}`}
      where id = any(${ids}) and (state = 'running' or ${IS_CLAIMED})
        and (canceled_by is null or (${force} and not forced))
      returning id, agent_id, state, reason
    ),
    events as (insert into job_events (job_id, state, cause) select id, state, reason from changed)
    select ${columns("jobs", "id, agent_id")} from changed`);
}

/** Records something about a locked job that does not change its state. */
export function insertJobEvent(tx: Transaction, { id, state }: LockedJob, cause: string): void {
  tx.write(sql`insert into job_events (job_id, state, cause) values (${id}, ${state}, ${cause})`);
}

export function storeReadyIfRunning(tx: Transaction, ids: string[], ready: boolean, cause: string): void {
  tx.write(sql`
    with changed as (
      update jobs set ready = ${ready} where id = any(${ids}) and state = 'running' and ready <> ${ready} returning id, state
    )
    insert into job_events (job_id, state, cause) select id, state, ${cause} from changed`);
}

/** Puts jobs back in their queues once their `not_before` has passed, and returns how many there were. */
export async function releaseDelayedJobs(db: Queries): Promise<number> {
  const released = await db.rows(sql`
    update jobs set not_before = null
    where id in (select id from jobs where not_before <= now() for no key update skip locked)
    returning 1`);
  return released.length;
}

/** For a workspace that is being deleted. A right on its name must not reach its jobs through a later one. */
export function detachJobsFromWorkspace(tx: Transaction, workspace: string): void {
  tx.write(sql`
    with own_pipelines as (update pipelines set workspace = null where workspace = ${workspace})
    update jobs set workspace = null where workspace = ${workspace}`);
}

/** How many of these jobs and batches have not ended. */
export async function countUnfinished(db: Queries, ids: string[]): Promise<number> {
  const { count } = await db.one(sql`
    select (select count(*) from jobs where id = any(${ids}) and ended_at is null)
      + (select count(*) from batches where id = any(${ids}) and ended_at is null) ${as("count", "bigint")}`);
  return count;
}
