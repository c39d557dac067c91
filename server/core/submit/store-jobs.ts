// The last stage of a submission, which stores its jobs.
import { toMemberId } from "../../../model/ids.js";
import { toWhenName } from "../../../model/needs.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import type { User } from "../../base/access/callers.js";
import { requireDiskSpace } from "../../base/blobs/space.js";
import type { Transaction } from "../../platform/db/database.js";
import { mapInSlices, STATEMENT_BYTES, splitByWeight } from "../../platform/pacing/slices.js";
import { allocateAtSubmission } from "../scheduler/at-submission.js";
import { insertApprovals, markApprovalsDue } from "../state/approval-store.js";
import { insertBatch } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import { insertVacancies } from "../state/group-store.js";
import type { JobRow } from "../state/job-store.js";
import { addInheritedNeeds } from "../state/member-retry-store.js";
import { insertNeeds } from "../state/need-store.js";
import { linkRetriedMembers } from "../state/retry-store.js";
import { storeSpecs } from "../state/specs.js";
import { type Author, insertJobs, insertMembers, type NewJob } from "../state/submission-store.js";
import { type AdmittedJob, admitJobs, countJobs } from "./admit.js";
import { type BatchMembers, MEMBERS_DELETED } from "./members.js";
import { toAuthor, toNewJob } from "./rows.js";
import type { ValidatedJob } from "./validate.js";

const JOBS_PER_STATEMENT = 250;
// The approximate size of a job's row, with its indexes and its first events.
const STORED_JOB_BYTES = 1024;

interface PlannedRow {
  job: AdmittedJob;
  row: NewJob;
}

/** Admits and stores jobs. Every job is created through here. Returns the rows of those that are not batches. */
export async function storeJobs(context: Context, tx: Transaction, user: User, validated: ValidatedJob[]) {
  const author = toAuthor(user);
  const jobs = await admitJobs(context, tx, user, validated);
  for (const { name, members } of jobs) {
    if (members?.refusalReason) throw refusal("wrong_state", `${quoted(name)}: ${members.refusalReason}`);
  }
  requireDiskSpace(context, estimateBytes(jobs));
  await storeSpecs(context, tx, jobs);

  const planned = await mapInSlices(jobs, (job) => ({ job, row: toNewJob(job, job.members?.total) }));
  const rows = planned.map(({ row }) => row);
  const inserting = insertInOrder(tx, planned, author);
  // Allocating holds up scheduling passes until the commit, so it is only for jobs that have nothing more to store.
  const arePlain = jobs.every(({ members, onStored }) => !members && !onStored);
  const stored = await (arePlain ? allocateAtSubmission(context, tx, rows, inserting) : inserting);
  for (const { onStored } of jobs) if (onStored) await onStored();
  insertVacancies(tx, rows);
  await storeApprovals(context, tx, jobs);
  const edges = jobs.flatMap(({ id, needs, spec }) =>
    needs.map((neededId) => ({ waiterId: id, waiterPool: spec.pool, waiterWhen: toWhenName(spec.when), neededId })),
  );
  // The needs are stored last, because that locks jobs which may be running.
  insertNeeds(tx, await addInheritedNeeds(tx, edges));
  const allocated = stored.filter(({ state }) => state === "allocated");
  if (allocated.length < jobs.length) tx.afterCommit(() => context.notifier.send("schedule"));
  return stored;
}

async function storeApprovals({ hooks }: Context, tx: Transaction, jobs: AdmittedJob[]): Promise<void> {
  const gated = jobs.filter(({ spec }) => spec.approve);
  if (gated.length === 0) return;
  insertApprovals(
    tx,
    gated.map(({ id }) => id),
  );
  const due = await markApprovalsDue(
    tx,
    gated.filter(({ needs }) => needs.length === 0).map(({ id }) => id),
  );
  hooks.onApprovalsDue(
    tx,
    due.map(({ id }) => id),
  );
}

function estimateBytes(jobs: AdmittedJob[]): number {
  let bytes = countJobs(jobs) * STORED_JOB_BYTES;
  for (const { items } of jobs) for (const item of items) bytes += item.length;
  return bytes;
}

/** The jobs between two batches are inserted together, so that every row gets its seq in the order of the request. */
async function insertInOrder(tx: Transaction, planned: PlannedRow[], author: Author): Promise<JobRow[]> {
  const stored: JobRow[] = [];
  let pending: NewJob[] = [];
  const flush = async () => {
    if (pending.length > 0) stored.push(...(await insertJobs(tx, pending, author)));
    pending = [];
  };
  for (const { job, row } of planned) {
    if (job.members) {
      await flush();
      await storeBatch(tx, { job, row }, job.members, author);
    } else {
      pending.push(row);
      if (pending.length === JOBS_PER_STATEMENT) await flush();
    }
  }
  await flush();
  return stored;
}

async function storeBatch(tx: Transaction, { job, row }: PlannedRow, members: BatchMembers, author: Author) {
  let total = 0;
  for await (const page of members.listPages()) {
    for (const part of splitByWeight(page, STATEMENT_BYTES, ({ item }) => item?.length ?? 0)) {
      await insertMembers(tx, row, part, author);
    }
    if (job.retriedId) {
      const links = page.map(({ retryOf = "", memberIndex }) => ({
        oldId: retryOf,
        newId: toMemberId(row.id, memberIndex),
      }));
      linkRetriedMembers(tx, links);
    }
    total += page.length;
  }
  if (total !== members.total) throw refusal("not_found", MEMBERS_DELETED);
  const { maxFailures = 0, allOrNothing = false } = job.spec.batch ?? {};
  const { inherited = 0 } = members;
  insertBatch(tx, { ...row, ...author, total, inherited, maxFailures, allOrNothing, blocked: row.state === "blocked" });
}
