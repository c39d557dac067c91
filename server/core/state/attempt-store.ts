import type { AllocationId } from "../../../model/ids.js";
import type { ResourceUsage } from "../../../model/usage.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { msAgo, type Row, sql, table } from "../../platform/db/sql.js";

export const ATTEMPT_SUMMARY = columns(
  "attempts",
  "job_id, number, state, agent_id, agent_name, exit_code, reason, started_at, ended_at, cpu_seconds, peak_memory_bytes",
).notNull("startedAt");
const ATTEMPT = sql`
  ${columns("attempts", "job_id, number, state, agent_id, agent_name, exit_code, reason, ended_at")},
  ${columns("attempts", "allocation, timeout_ms, closed, isolated, log_limit, stdout_end, stderr_end, log_stored")}`;

/** What is needed to store an agent's output or result for an attempt `a`. */
const AGENT_ATTEMPT = sql`
  ${columns("attempts a", "job_id, number, allocation, agent_name, state, timeout_ms, closed, reason")},
  ${columns("attempts a", "log_limit, stdout_end, stderr_end, log_stored")},
  (select kind from jobs where id = a.job_id) ${as("kind", "jobs.kind")}`;

export type AttemptSummary = Row<typeof ATTEMPT_SUMMARY>;
export type AttemptRow = Row<typeof ATTEMPT>;
export type AgentAttempt = Row<typeof AGENT_ATTEMPT>;

export interface NewAttempt extends Pick<AttemptRow, "jobId" | "number" | "allocation" | "timeoutMs" | "isolated"> {
  fenced: boolean;
  /** A claim has no start time yet. */
  isClaim: boolean;
  tokenHash: Buffer;
}

export function insertAttempts(
  tx: Transaction,
  attempts: NewAttempt[],
  agent: { id: string; name: string },
  logLimit: number,
): void {
  if (attempts.length === 0) return;
  const given = table("a", attempts, {
    jobId: "text",
    number: "integer",
    allocation: "integer",
    timeoutMs: "bigint",
    fenced: "boolean",
    isolated: "boolean",
    isClaim: "boolean",
    tokenHash: "bytea",
  });
  tx.write(sql`
    insert into attempts (
      job_id, number, allocation, timeout_ms, fenced, isolated, token_hash, agent_id, agent_name, log_limit, started_at
    )
    select job_id, number, allocation, timeout_ms, fenced, isolated, token_hash, ${agent.id}, ${agent.name}, ${logLimit},
      case when not is_claim then now() end
    from ${given}`);
}

export function selectAttempt(db: Queries, jobId: string, number: number): Promise<AttemptRow | undefined> {
  return db.first(sql`select ${ATTEMPT} from attempts where job_id = ${jobId} and number = ${number}`);
}

/** Leaves out a claim, which is not known to have started. */
export async function selectLatestAttempts(db: Queries, jobId: string, limit: number): Promise<AttemptSummary[]> {
  const newestFirst = sql`
    select ${ATTEMPT_SUMMARY} from attempts where job_id = ${jobId} and started_at is not null
    order by number desc limit ${limit}`;
  return (await db.rows(newestFirst)).reverse();
}

/** Leaves out any allocation whose attempt another agent started. */
export async function lockAgentAttempts(
  tx: Queries,
  agentId: string,
  allocations: AllocationId[],
): Promise<AgentAttempt[]> {
  if (allocations.length === 0) return [];
  return tx.rows(
    sql`${buildAgentAttemptsQuery(agentId, allocations)} order by a.job_id, a.number for no key update of a`,
  );
}

/** The same, without the locks. */
export function selectAgentAttempts(
  db: Queries,
  agentId: string,
  allocations: AllocationId[],
): Promise<AgentAttempt[]> {
  return db.rows(buildAgentAttemptsQuery(agentId, allocations));
}

function buildAgentAttemptsQuery(agentId: string, allocations: AllocationId[]) {
  return sql`
    select ${AGENT_ATTEMPT} from attempts a
    join ${table("given", allocations, { jobId: "text", number: "integer" })}
      on a.job_id = given.job_id and a.allocation = given.number
    where a.agent_id = ${agentId}`;
}

export interface AttemptEnd
  extends Pick<AttemptRow, "jobId" | "number" | "state" | "exitCode" | "reason" | "closed">,
    Partial<ResourceUsage> {
  /** True if the agent reported the end, and false if the server gave up on the attempt. */
  reported: boolean;
  startedMsAgo?: number;
  endedMsAgo?: number;
}

export function endAttemptsIfOpen(tx: Transaction, ends: AttemptEnd[]): void {
  if (ends.length === 0) return;
  const given = table("e", ends, {
    jobId: "text",
    number: "integer",
    state: "text",
    exitCode: "integer",
    reason: "text",
    closed: "boolean",
    reported: "boolean",
    startedMsAgo: "bigint",
    endedMsAgo: "bigint",
    cpuSeconds: "float8",
    peakMemoryBytes: "bigint",
  });
  // A call's own delay makes every reported time late, so the earliest start is the truest.
  tx.write(sql`
    update attempts a
    set state = e.state, exit_code = e.exit_code, reason = e.reason, closed = e.closed,
      cpu_seconds = e.cpu_seconds, peak_memory_bytes = e.peak_memory_bytes,
      started_at = least(a.started_at, ${msAgo(sql`e.started_ms_ago`)}),
      ended_at = coalesce(a.ended_at, greatest(a.started_at, ${msAgo(sql`e.ended_ms_ago`)})),
      token_hash = case when not e.reported then a.token_hash end
    from ${given}
    where a.job_id = e.job_id and a.number = e.number and not a.closed and a.state in ('running', e.state)`);
}

/** Whether an attempt of this agent is running, or could still be running under its lease. */
export async function mayHaveRunningAttempt(db: Queries, agentId: string, leaseLive: boolean): Promise<boolean> {
  const rows = await db.rows(sql`
    select 1 from attempts
    where token_hash is not null and agent_id = ${agentId} and (state = 'running' or ${leaseLive}) limit 1`);
  return rows.length > 0;
}
