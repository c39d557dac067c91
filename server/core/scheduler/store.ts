import { randomBytes } from "node:crypto";
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { allOf, type Row, type Sql, sql, table } from "../../platform/db/sql.js";
import { IS_LEAVING, IS_ONLINE, IS_OPEN } from "../state/agent-store.js";
import { IS_UNSETTLED } from "../state/batch-store.js";
import { IS_PREEMPTIBLE, LOCKED_JOB, PRIORITY } from "../state/job-store.js";
import { DUE, PARKING_LOCK } from "../state/parking-store.js";
import type { AgentWithStatus, SchedulerAgent } from "../state/placement.js";
import type { QueuedJob } from "./place.js";

const HEAD = columns(
  "jobs",
  "pool, queue, seq, name, demand, batch_id, group_name, target_agent_id, avoid_agent_id, changed_at, reserved_at",
);
const QUEUED_JOB = sql`${LOCKED_JOB}, ${columns("jobs", "queue, seq, name, reserved_at")}`;

// An agent that pauses after failures does not prefetch, since it could start a job after the failure that pauses it.
const AGENT = sql`
  ${columns("agents a", "id, name, pool, concurrency, labels, resources, features")}, ${columns("pools p", "strategy")},
  held.jobs ${as("jobs", json<SchedulerAgent["jobs"]>())},
  held.lowest_priority ${as("lowest_priority", "integer | null")},
  t.origin is not distinct from 'built-in' ${as("is_built_in", "boolean")},
  case when a.appetite_until > now() and a.pause_after_failures = 0 then a.appetite else 0 end ${as("prefetch", "integer")}`;
const AGENT_WITH_STATUS = sql`
  ${AGENT}, ${columns("agents a", "paused, unfit_reason")}, ${IS_ONLINE} ${as("online", "boolean")},
  ${IS_OPEN} ${as("open", "boolean")}, ${IS_LEAVING} ${as("leaving", "boolean")}`;

const HELD = sql`lateral (
  select coalesce(json_agg(json_build_object(
      'name', name, 'resources', demand -> 'resources', 'exclusive', demand ? 'exclusive'
    )), '[]') as jobs,
    min(${PRIORITY}) filter (where ${IS_PREEMPTIBLE}) as lowest_priority
  from jobs where agent_id = a.id and state in ('allocated', 'running')
) held`;

/** Whether pool `p` has a job that could start. */
const HAS_DUE_JOB = sql`(select true from jobs where pool = p.name and ${DUE} order by queue, seq limit 1)`;

/** Whether there is pending work of each sort, which a pass must do before it places jobs. */
const UNSETTLED = sql`
  exists (select from needs where outcome is not null and not settled) ${as("needs", "boolean")},
  exists (select from batches where ${IS_UNSETTLED}) ${as("batches", "boolean")},
  (select min(queue_deadline) from jobs where state = 'queued' and not awaits_release) <= now() is true
    ${as("timeouts", "boolean")},
  (select min(opens_at) from vacancies) <= now() is true ${as("groups", "boolean")}`;

export type LockedQueuedJob = Row<typeof QUEUED_JOB>;
export type Unsettled = Row<typeof UNSETTLED>;

/** Builds a FROM clause of the agents `a` of pools `p`, with their tokens `t`: all, or a random sample of each pool. */
function fromAgents(poolCondition: Sql, agentCondition: Sql, sampleSize?: number): Sql {
  const listed = sql`
    select ${columns("agents a").untyped()} from agents a join tokens t on t.id = a.token_id
    where a.pool = p.name and not a.removed and ${agentCondition}`;
  // The hashes of secrets are random and indexed, so the agents after a random hash are a cheap sample.
  const start = randomBytes(4);
  const sample = sql`
    (${listed} and a.secret_hash >= ${start} order by a.secret_hash limit ${sampleSize})
    union all (${listed} and a.secret_hash < ${start} order by a.secret_hash limit ${sampleSize}) limit ${sampleSize}`;
  // The offsets keep PostgreSQL's planner from evaluating the pool's condition once for each agent.
  return sql`
    from (select name, strategy from pools p where ${poolCondition} offset 0) p,
    lateral (${sampleSize ? sample : listed} offset 0) a join tokens t on t.id = a.token_id, ${HELD}`;
}

interface AgentScope {
  pool?: string;
  exceptPools?: string[];
  sampleSize?: number;
}

/** Selects the agents that take work, in the pools that have a job which could start. */
export function selectOpenAgents(
  tx: Queries,
  { pool, exceptPools, sampleSize }: AgentScope,
): Promise<SchedulerAgent[]> {
  const pools = allOf(
    pool !== undefined && sql`p.name = ${pool}`,
    exceptPools && sql`p.name <> all(${exceptPools})`,
    HAS_DUE_JOB,
  );
  return tx.rows(sql`select ${AGENT} ${fromAgents(pools, IS_OPEN, sampleSize)} order by a.id`);
}

export async function selectOpenAgentsById(tx: Queries, ids: string[]): Promise<SchedulerAgent[]> {
  if (ids.length === 0) return [];
  return tx.rows(sql`
    select ${AGENT} from (select ${columns("agents").untyped()} from agents where id = any(${ids}) offset 0) a
    join pools p on p.name = a.pool join tokens t on t.id = a.token_id, ${HELD} where ${IS_OPEN}`);
}

/** Selects the agents that could take work without registering again. No agent registers until the transaction ends. */
export async function selectAgentsInSession(tx: Queries): Promise<SchedulerAgent[]> {
  await tx.rows(sql`select pg_advisory_xact_lock(${PARKING_LOCK})`);
  return tx.rows(sql`select ${AGENT} ${fromAgents(sql`true`, sql`a.status in ('idle', 'busy', 'unknown')`)}`);
}

export async function selectAgentsWithStatus(
  db: Queries,
  pools: string[],
  sampleSize?: number,
): Promise<AgentWithStatus[]> {
  if (pools.length === 0) return [];
  const from = fromAgents(sql`p.name = any(${pools})`, sql`true`, sampleSize);
  return db.rows(sql`select ${AGENT_WITH_STATUS} ${from} order by a.name, a.id`);
}

/** The first job of a queue, with the limit of its pool if that has one. */
export type QueueHead = QueuedJob & { maxPerUser: number | null };

/** Selects the first job of every queue, with one index lookup for each, however long the queues are. */
export function selectQueueHeads(tx: Queries, scope?: { pool: string; limit?: number }): Promise<QueueHead[]> {
  const selectFirst = (condition?: Sql) =>
    sql`(select ${HEAD.untyped()} from jobs where ${allOf(DUE, condition)} order by pool, queue, seq limit 1)`;
  const nextInPool = selectFirst(sql`pool = h.pool and queue > h.queue`);
  // One comparison of rows would say the same, but PostgreSQL then tests every entry on the index's page.
  const next = scope ? nextInPool : sql`(${nextInPool} union all ${selectFirst(sql`pool > h.pool`)} limit 1)`;
  return tx.rows(sql`
    with recursive heads as (
      ${selectFirst(scope && sql`pool = ${scope.pool}`)}
      union all
      select ${HEAD.from("next").untyped()} from heads h, lateral ${next} next
    )
    select ${columns("jobs h", "pool, queue, seq, name, demand, batch_id, group_name, target_agent_id, avoid_agent_id, reserved_at")},
      batch_id is not null and (select max_failures > 0 from batches where id = h.batch_id) ${as("stops_early", "boolean")},
      ((select jsonb_object_agg(name, max_per_user) from pools where max_per_user > 0) -> h.pool)::integer
        ${as("max_per_user", "integer | null")},
      date_part('epoch', now() - changed_at) * 1000 ${as("waited_ms", "float8")},
      case when demand ? 'together' then (select count(*) from jobs where ${DUE} and pool = h.pool and queue = h.queue)
        else 1 end ${as("count", "bigint")}
    from heads h
    where batch_id is null or (select stop_cause is null from batches where id = h.batch_id)
    ${scope?.limit ? sql`limit ${scope.limit}` : sql``}`);
}

/** Locks the first `length` jobs of each queue, and skips those that another transaction has locked. */
export function lockQueueFronts(tx: Queries, fronts: { pool: string; queue: string; length: number }[]) {
  return tx.rows(sql`
    select ${QUEUED_JOB.from("front")}
    from ${table("f", fronts, { pool: "text", queue: "text", length: "integer" })},
    lateral (
      select ${QUEUED_JOB.untyped()} from jobs
      where ${DUE} and pool = f.pool and queue = f.queue
      order by seq limit f.length
      for no key update skip locked
    ) front`);
}

/** Returns, for each queue, the sequence numbers of its first `length` jobs. */
export async function selectQueueSeqs(db: Queries, queues: { pool: string; queue: string }[], length: number) {
  if (queues.length === 0) return [];
  const rows = await db.rows(sql`
    select to_jsonb(array(
      select seq from jobs where ${DUE} and pool = q.pool and queue = q.queue order by seq limit ${length}
    )) ${as("seqs", json<number[]>())}
    from ${table("q", queues, { pool: "text", queue: "text" })} order by ordinal`);
  return rows.map(({ seqs }) => seqs);
}

export function selectUnsettled(db: Queries): Promise<Unsettled> {
  return db.one(sql`select ${UNSETTLED}`);
}
