import type { Unmet } from "../../../model/needs.js";
import { JOB_STATES, type JobStateName } from "../../../model/states.js";
import type { ResourceUsage } from "../../../model/usage.js";
import type { Trust } from "../../base/access/trust.js";
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { anyColumnContains } from "../../platform/db/search.js";
import { allOf, list, type Row, raw, type Sql, sql } from "../../platform/db/sql.js";
import { jobMatchesSearch } from "./job-search.js";
import { batchMatchesSubmitter, type SubmitterFilter } from "./submitter-store.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    batches: { trust: Trust; first_unsuccessful: [rank: number, exitCode: number] };
  }
}

export type BatchRow = Row<typeof BATCH>;

export interface NewBatch extends Pick<BatchRow, "id" | "name" | "pool" | "submittedBy" | "trust" | "total"> {
  schedule?: string;
  pipelineId?: string;
  retryOf?: string;
  inherited: number;
  allowFailure: boolean;
  maxFailures: number;
  allOrNothing: boolean;
  blocked: boolean;
}

export interface ListFilter {
  states: JobStateName[];
  pools: string[] | null;
  name: string;
  search: string;
  endedSince: Date | undefined;
  beforeSeq: number | undefined;
  submitter?: SubmitterFilter;
  /** Only these jobs and batches. */
  ids?: string[];
}

export interface BatchStop {
  cause: string;
  /**
   * If this is set, running members are canceled too. Otherwise they finish, and only the waiting ones are canceled.
   */
  canceledBy?: string;
  force?: boolean;
  /** Set if its needs are the cause. */
  unmet?: Unmet;
}

/** How a set of moves changes one batch's row. */
export interface BatchChanges {
  batchId: string;
  /** What to add to the count of members in each state. */
  changes: Record<JobStateName, number>;
  /** Whether a member has started. */
  started: boolean;
  /** How many members have ended. */
  ended: number;
  /** That of the attempts that have ended. */
  usage?: ResourceUsage;
  /** The unsuccessful member with the lowest rank gives the batch its exit code. */
  firstUnsuccessful?: [rank: number, exitCode: number];
  /** How an all-or-nothing batch is to stop, if a member failed to start. */
  failedStart?: Required<Pick<BatchStop, "cause" | "canceledBy">>;
}

const FAILURE_COUNT = sql`(failed + timed_out + lost)`;
export const BATCH_OUTCOME = sql`
  case when succeeded = total then 'succeeded' when ${FAILURE_COUNT} > 0 then 'failed' else 'canceled' end`;
export const BATCH_STATE = sql`
  case when ended_at is not null then ${BATCH_OUTCOME} when started_at is not null then 'running'
    when blocked > 0 then 'blocked' else 'queued' end`;
const COUNTS = sql`json_build_object(${raw(JOB_STATES.map((state) => `'${state}', ${state}`).join())})`;
const BATCH = sql`
  ${columns("batches", "id, name, pool, submitted_by, schedule, trust, seq, total, first_unsuccessful, released")},
  ${columns("batches", "stop_cause, canceled_by, forced, signal_due, created_at, started_at, ended_at")},
  ${columns("batches", "pipeline_id, retry_of, retried_as, inherited, all_or_nothing, allow_failure, unmet")},
  ${columns("batches", "cpu_seconds, peak_memory_bytes")},
  ${BATCH_STATE} ${as("state", "jobs.state")}, ${COUNTS} ${as("counts", json<Record<JobStateName, number>>())}`;

/** PostgreSQL's `format` puts the batch's limit in place of the %s. */
const TOO_MANY_FAILURES = "canceled, because the batch reached --max-failures %s";

/** The members must be stored first, because the batch's `seq` has to come after theirs. */
export function insertBatch(tx: Transaction, batch: NewBatch): void {
  const { id, total } = batch;
  const [blocked, queued] = batch.blocked ? [total, 0] : [0, total];
  tx.write(sql`
    insert into batches (
      id, name, pool, submitted_by, schedule, trust, total, max_failures, all_or_nothing, blocked, queued, seq, ended_at,
      pipeline_id, retry_of, inherited, allow_failure
    ) values (
      ${id}, ${batch.name}, ${batch.pool}, ${batch.submittedBy}, ${batch.schedule}, ${batch.trust}, ${total}, ${batch.maxFailures},
      ${batch.allOrNothing}, ${blocked}, ${queued}, nextval(pg_get_serial_sequence('jobs', 'seq')),
      case when ${total === 0} then now() end, ${batch.pipelineId}, ${batch.retryOf}, ${batch.inherited}, ${batch.allowFailure}
    )`);
}

export async function selectBatches(db: Queries, ids: string[]): Promise<BatchRow[]> {
  return ids.length > 0 ? db.rows(sql`select ${BATCH} from batches where id = any(${ids})`) : [];
}

/** Newest first. A search finds a batch by its members too. */
export function selectBatchPage(db: Queries, wanted: ListFilter, limit: number): Promise<BatchRow[]> {
  const { states, pools, name, search, endedSince, beforeSeq, ids, submitter } = wanted;
  const filter = allOf(
    submitter && batchMatchesSubmitter(sql`batches.id`, submitter),
    ids && sql`id = any(${ids})`,
    states.length > 0 && sql`${BATCH_STATE} = any(${states})`,
    pools && sql`pool = any(${pools})`,
    name !== "" && sql`name = ${name}`,
    endedSince && sql`ended_at >= ${endedSince}`,
    beforeSeq !== undefined && sql`seq < ${beforeSeq}`,
  );
  if (search === "") return db.rows(sql`select ${BATCH} from batches where ${filter} order by seq desc limit ${limit}`);
  // Batches are sorted first, so that members are searched only until the page is full.
  return db.rows(sql`
    select ${BATCH} from (
      select ${columns("batches").untyped()} from batches where ${filter} order by seq desc offset 0
    ) b
    where ${anyColumnContains([sql`name`, sql`id`, sql`submitted_by`, sql`schedule`], search)}
      or exists (select from jobs where batch_id = b.id and ${jobMatchesSearch(search)} offset 0)
    order by seq desc limit ${limit}`);
}

/** Returns why each batch has stopped, or null if it has not. None can stop until the transaction ends. */
export async function lockStopCauses(tx: Queries, ids: string[]): Promise<Map<string, string | null>> {
  if (ids.length === 0) return new Map();
  const rows = await tx.rows(
    sql`select ${columns("batches", "id, stop_cause")} from batches where id = any(${ids}) order by id for no key update`,
  );
  return new Map(rows.map(({ id, stopCause }) => [id, stopCause]));
}

/** Whether the batch has members that are yet to be unblocked, canceled or told to stop. A recalled claim has been told. */
export const IS_UNSETTLED = sql`unsettled and (signal_due or blocked + queued > 0 or (
  select true from jobs where batch_id = batches.id and state = 'allocated' and claim is distinct from 'recalled' limit 1
) is not null)`;

export function selectUnsettledBatches(db: Queries, limit: number): Promise<BatchRow[]> {
  return db.rows(sql`select ${BATCH} from batches where ${IS_UNSETTLED} order by id limit ${limit}`);
}

/**
 * Updates the counts, and stops the batch if it has too many failures, or is all-or-nothing and a member failed to
 * start.
 */
export function applyBatchChanges(tx: Transaction, batch: BatchChanges): void {
  const { changes, failedStart, usage } = batch;
  const counts = JOB_STATES.map((state) => sql`${raw(state)} = ${raw(state)} + ${changes[state]}`);
  const newFailures = changes.failed + changes.timed_out + changes.lost;
  const isAborted = sql`(all_or_nothing and canceled_by is null and ${failedStart !== undefined})`;
  tx.write(sql`
    update batches set ${list(counts)},
      first_unsuccessful = least(first_unsuccessful, ${batch.firstUnsuccessful}::integer[]),
      stop_cause = coalesce(stop_cause, case
        when ${isAborted} then ${failedStart?.cause}::text
        when max_failures between 1 and ${FAILURE_COUNT} + ${newFailures} then format(${TOO_MANY_FAILURES}::text, max_failures)
      end),
      canceled_by = case when ${isAborted} then ${failedStart?.canceledBy}::text else canceled_by end,
      signal_due = signal_due or ${isAborted},
      cpu_seconds = coalesce(coalesce(cpu_seconds, 0) + ${usage?.cpuSeconds}::float8, cpu_seconds),
      peak_memory_bytes = greatest(peak_memory_bytes, ${usage?.peakMemoryBytes}::bigint),
      started_at = coalesce(started_at, case when ${batch.started} then now() end),
      ended_at = case when blocked + queued + allocated + running = ${batch.ended} then now() end
    where id = ${batch.batchId}`);
}

/** How many of the batch's members have ended. */
export function countEndedMembers(batchId: Sql): Sql {
  return sql`(select succeeded + ${FAILURE_COUNT} + canceled from batches where id = ${batchId})`;
}

export function unblockBatch(tx: Transaction, id: string): void {
  tx.write(sql`update batches set released = true where id = ${id}`);
}

export function stopBatch(tx: Transaction, id: string, { cause, canceledBy, force = false, unmet }: BatchStop): void {
  tx.write(sql`
    update batches
    set stop_cause = coalesce(stop_cause, ${cause}), canceled_by = coalesce(canceled_by, ${canceledBy}),
      forced = forced or ${force}, signal_due = signal_due or ${canceledBy !== undefined},
      unmet = case when stop_cause is null then ${unmet}::text else unmet end
    where id = ${id} and ended_at is null`);
}

/**
 * Records that the running members have been told to stop, unless the cancel has been forced since the batch was read.
 */
export function markBatchSignaled(tx: Transaction, { id, forced }: BatchRow): void {
  tx.write(sql`update batches set signal_due = false where id = ${id} and forced = ${forced}`);
}
