import { createHash } from "node:crypto";
import { toMemberId } from "../../../model/ids.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { interval, type Row, sql, table } from "../../platform/db/sql.js";
import { JOB, type JobRow } from "./job-store.js";
import type { Demand } from "./placement.js";

/** The columns that a job takes from its spec. All members of a batch have the same values in them. */
export interface NewJob
  extends Pick<
    JobRow,
    "name" | "pool" | "kind" | "trust" | "retries" | "demand" | "queueTimeoutMs" | "groupName" | "groupLimit"
  > {
  /** The ID of the job, or of the batch. */
  id: string;
  state: "blocked" | "queued";
  allowFailure: boolean;
  workspace?: string | null;
  pipelineId?: string;
  retryOf?: string;
}

export type Member = Pick<JobRow, "item" | "targetAgentId" | "targetAgentName"> & {
  memberIndex: number;
  memberCount: number;
  retryOf?: string;
};

export interface Author {
  submittedBy: string;
  tokenId: string;
  userId: string;
  schedule?: string;
}

const SUBMISSION = columns("submissions", "token_id, key, request_hash, job_ids, sealed");

/**
 * What an idempotency key was used for. `sealed` says whether the hash is encrypted, and is null if it may have to be.
 */
export type Submission = Row<typeof SUBMISSION>;

export const DEMAND_KEY_LENGTH = 20;

const JOB_COLUMNS = {
  id: "text",
  name: "text",
  pool: "text",
  workspace: "text",
  kind: "text",
  trust: "text",
  retries: "integer",
  state: "text",
  demand: "jsonb",
  demandKey: "text",
  queueTimeoutMs: "bigint",
  groupName: "text",
  groupLimit: "integer",
  allowFailure: "boolean",
  pipelineId: "text",
  retryOf: "text",
} as const;
const SHARED_COLUMNS = sql`
  name, pool, workspace, kind, retries, state, demand, demand_key, queue_timeout_ms, queue_deadline, group_name, group_limit,
  awaits_turn, submitted_by, submitter_token_id, schedule, trust, allow_failure, pipeline_id, reason`;

function buildSharedValues({ submittedBy, tokenId, schedule }: Author) {
  return sql`
    j.name, j.pool, j.workspace, j.kind, j.retries, j.state, j.demand, j.demand_key, j.queue_timeout_ms,
    case when j.state = 'queued' then now() + ${interval(sql`j.queue_timeout_ms`)} end, j.group_name, j.group_limit,
    j.group_name is not null, ${submittedBy}, ${tokenId}, ${schedule}::text, j.trust, j.allow_failure, j.pipeline_id,
    ${`submitted by ${submittedBy}`}`;
}

export function insertJobs(tx: Queries, jobs: NewJob[], author: Author): Promise<JobRow[]> {
  const keyed = jobs.map((job) => addDemandKey(job));
  return tx.rows(sql`
    insert into jobs (id, retry_of, ${SHARED_COLUMNS})
    select j.id, j.retry_of, ${buildSharedValues(author)} from ${table("j", keyed, JOB_COLUMNS)} order by j.ordinal
    returning ${JOB}`);
}

export async function insertMembers(tx: Queries, batch: NewJob, members: Member[], author: Author): Promise<void> {
  const given = table(
    "m",
    members.map((member) => ({ ...member, id: toMemberId(batch.id, member.memberIndex) })),
    {
      id: "text",
      memberIndex: "integer",
      memberCount: "integer",
      item: "text",
      targetAgentId: "text",
      targetAgentName: "text",
      retryOf: "text",
    },
  );
  await tx.rows(sql`
    insert into jobs (id, batch_id, member_index, member_count, item, target_agent_id, target_agent_name, retry_of, ${SHARED_COLUMNS})
    select m.id, j.id, m.member_index, m.member_count, m.item, m.target_agent_id, m.target_agent_name, m.retry_of,
      ${buildSharedValues(author)}
    from ${given}, ${table("j", [addDemandKey(batch, batch.id)], JOB_COLUMNS)} order by m.ordinal`);
}

/**
 * Jobs with the same key form a queue. A batch's ID is part of the key, so that its queues can be skipped once it has
 * stopped. `maxPerAgent` is counted by job name, so when it is set the name is part of the key too.
 */
function addDemandKey(job: NewJob, batchId?: string) {
  const demand = JSON.stringify(job.demand satisfies Demand);
  const parts = [demand, batchId, job.demand.maxPerAgent && job.name].join("\n");
  return {
    ...job,
    demand,
    demandKey: createHash("sha256").update(parts).digest("base64url").slice(0, DEMAND_KEY_LENGTH),
  };
}

/**
 * Counts, by agent, the unfinished jobs of that name that the agent has or that are bound to it. An advisory lock keeps
 * other submissions from counting them until this one commits.
 */
export async function lockCountsByAgent(tx: Queries, pool: string, name: string, agentIds: string[]) {
  await tx.rows(sql`select pg_advisory_xact_lock(hashtextextended(${`muster fill ${pool} ${name}`}, 0))`);
  const rows = await tx.rows(sql`
    select ${columns("agents a", "id")},
      (select count(*) from jobs where agent_id = a.id and state in ('allocated', 'running') and name = ${name} and canceled_by is null)
      + (select count(*) from jobs where target_agent_id = a.id and state in ('blocked', 'queued') and name = ${name})
      ${as("count", "bigint")}
    from unnest(${agentIds}::text[]) a(id)`);
  return new Map(rows.map(({ id, count }) => [id, count]));
}

/** Returns the earlier submission with this key, or stores this one. A concurrent call with the same key waits. */
export async function claimSubmission(tx: Queries, submission: Submission): Promise<Submission | undefined> {
  const { tokenId, key, requestHash, jobIds, sealed } = submission;
  const stored = await tx.rows(sql`
    insert into submissions (token_id, key, request_hash, job_ids, sealed)
    values (${tokenId}, ${key}, ${requestHash}, ${jobIds}, ${sealed})
    on conflict do nothing returning 1`);
  if (stored.length > 0) return undefined;
  return tx.first(sql`select ${SUBMISSION} from submissions where token_id = ${tokenId} and key = ${key}`);
}

/** For a submission whose jobs were not known yet when its key was claimed. */
export function storeSubmissionJobIds(tx: Transaction, { tokenId, key }: Submission, jobIds: string[]): void {
  tx.write(sql`update submissions set job_ids = ${jobIds} where token_id = ${tokenId} and key = ${key}`);
}

/** An idempotency key is kept for as long as any of its jobs is. */
export async function deleteSubmissionsBefore(db: Queries, time: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from submissions where (token_id, key) in (
      select token_id, key from submissions
      where created_at < ${time} and not exists (select from specs where id = any(job_ids))
      order by created_at limit ${limit}
    ) returning 1`);
  return deleted.length;
}
