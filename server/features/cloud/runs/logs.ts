// The engines read a log by offset, as one text between the bytes STX and ETX. That text is an opening that is fixed in
// the ticket, the output of each of the job's attempts and, once the job has ended, what went wrong.
import { create } from "@bufbuild/protobuf";
import { getRecordLength } from "../../../../model/logs.js";
import { describeAbortedApply } from "../../../../model/plans.js";
import { refusal } from "../../../../model/refusal.js";
import { printable, truncate } from "../../../../model/text.js";
import { KiB } from "../../../../model/units.js";
import { ReadLogsRequestSchema } from "../../../../proto/gen/muster/v1/job_service_pb.js";
import { describeJob } from "../../../core/queries/describe-job.js";
import { readLogs } from "../../../core/queries/read-log.js";
import { getLogPosition } from "../../../core/queries/splice-log.js";
import { type AttemptRow, selectAttempt } from "../../../core/state/attempt-store.js";
import { selectJobs } from "../../../core/state/job-store.js";
import { explainLock } from "../../terraform/describe/lock.js";
import { getPlanStatus } from "../../terraform/describe/plan.js";
import { findPlan } from "../../terraform/plans/plans.js";
import { readSettingsOutline } from "../../terraform/sealed/messages.js";
import type { PlanRow } from "../../terraform/store/plan-store.js";
import { selectLiveApplyId } from "../../terraform/store/queue-store.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { buildSignedUrl } from "../protocol/tickets.js";
import { findByName } from "../workspaces/resource.js";
import { getRunStatus, hasEnded, type Phase } from "./status.js";

interface LogClaims {
  planId: string;
  phase: Phase;
  /** Why the phase had not begun when its log was asked for, if it had not. */
  wait?: string;
}

const [STX, ETX] = ["\x02", "\x03"];
/** The engines drop the first three lines of an apply's log. */
const PADDING = { plan: "", apply: "\n\n\n" };
const MAX_READ_BYTES = 256 * KiB;
const MAX_WAIT_LENGTH = 400;
/** A job that has been queued for less is just on its way to an agent. */
const NOTABLE_WAIT_MS = 500;
/** After an empty answer the engines sleep for up to 2 s, so a read waits for output instead. */
const HOLD_MS = 10_000;
const POLL_MS = 500;

export async function buildLogUrl(call: Call, plan: PlanRow, phase: Phase): Promise<string> {
  const wait = await explainWait(call, plan, phase);
  const claims: LogClaims = { planId: plan.id, phase, wait: wait && truncate(printable(wait), MAX_WAIT_LENGTH) };
  return buildSignedUrl(call, "log", claims);
}

export async function readRunLog(call: Call): Promise<Answer> {
  const { context, query, signal } = call;
  const claims = call.claims as LogClaims;
  const offset = readCount(query, "offset") ?? 0;
  const limit = Math.min(readCount(query, "limit") || MAX_READ_BYTES, MAX_READ_BYTES);
  const readPlan = () => findPlan(context.db, getUser(call), claims.planId);
  const id = getJobId(await readPlan(), claims.phase) ?? claims.planId;
  const deadline = performance.now() + HOLD_MS;
  let bytes: Uint8Array | undefined;
  for await (const _ of context.notifier.watch([`job:${id}`, `log:${id}`], POLL_MS, signal)) {
    bytes = await readAt(call, await readPlan(), claims, offset, limit);
    if (bytes || performance.now() > deadline) break;
  }
  return { file: { type: "text/plain", size: bytes?.length ?? 0, content: bytes?.length ? [bytes] : [] } };
}

/** Returns undefined if more is to come at that offset. The plan is read first, so an ended phase's output is whole. */
async function readAt(call: Call, plan: PlanRow, { phase, wait }: LogClaims, offset: number, limit: number) {
  const opening = Buffer.from(STX + PADDING[phase] + (wait ? `muster: ${wait}\n` : ""));
  if (offset < opening.length) return opening.subarray(offset, offset + limit);
  let position = offset - opening.length;
  const id = getJobId(plan, phase);
  const attempts = id ? await listAttempts(call, id) : [];
  for (const { jobId, number, logStored } of attempts) {
    if (position < logStored) return readOutput(call, jobId, number, position, Math.min(limit, logStored - position));
    position -= logStored;
  }
  if (!hasEnded(getRunStatus(plan)[phase])) return undefined;
  const isCut = attempts.some((attempt) => attempt.logStored < getLogPosition(attempt));
  const notes = [
    isCut && `some of this output is missing; see: muster job logs ${id}`,
    await explainFailure(call, plan, phase),
  ];
  const closing = notes.map((note) => (note ? `\nmuster: ${printable(note)}\n` : "")).join("");
  return Buffer.from(closing + ETX).subarray(position, position + limit);
}

/** An apply has several attempts only if it could not begin on its first agents. */
async function listAttempts({ context }: Call, id: string): Promise<AttemptRow[]> {
  const attempts: AttemptRow[] = [];
  for (;;) {
    const attempt = await selectAttempt(context.db, id, attempts.length + 1);
    if (!attempt) return attempts;
    attempts.push(attempt);
  }
}

/** Bytes that were dropped become spaces, so that offsets stay those of the job's log. */
async function readOutput(call: Call, id: string, attempt: number, position: number, length: number): Promise<Buffer> {
  const request = create(ReadLogsRequestSchema, { id, attempt, position: BigInt(position) });
  const output = Buffer.alloc(length, " ");
  let filled = 0;
  for await (const { records } of readLogs(call.context, getUser(call), request, call.signal)) {
    for (const record of records) {
      const { content } = record;
      if (content.case === "data" && filled < length) output.set(content.value.subarray(0, length - filled), filled);
      filled += getRecordLength(record);
    }
    if (filled >= length) break;
  }
  return output.subarray(0, Math.min(filled, length));
}

async function explainWait(call: Call, plan: PlanRow, phase: Phase): Promise<string | undefined> {
  const { context } = call;
  const status = getRunStatus(plan)[phase];
  if (status === "pending" && readSettingsOutline(plan.workspaceSettings).requireApproval)
    return `workspace ${plan.workspace} requires approval, so this waits for someone else to run: muster tf apply --plan ${plan.id}`;
  const id = getJobId(plan, phase);
  const [job] = status === "queued" && id ? await selectJobs(context.db, [id]) : [];
  if (!job || Date.now() - job.createdAt.getTime() < NOTABLE_WAIT_MS) return undefined;
  const obstacle = job.awaitsTurn ? await explainBusyWorkspace(call, plan.workspace, job.id) : undefined;
  const reason = obstacle ?? (await describeJob(context, job)).reason;
  return reason && job.state !== "allocated" ? `${phase} ${id} waits: ${reason}` : undefined;
}

async function explainBusyWorkspace(call: Call, name: string, waitingId: string): Promise<string | undefined> {
  const applyId = await selectLiveApplyId(call.context.db, name);
  if (applyId && applyId !== waitingId) return `apply ${applyId} comes first`;
  return explainLock(await findByName(call, name));
}

/** An engine reads no apply's log if the run has failed by the end of the plan's, so either log may tell the cause. */
async function explainFailure(call: Call, plan: PlanRow, phase: Phase): Promise<string | undefined> {
  const { run, apply } = getRunStatus(plan);
  if (run !== "errored" && run !== "canceled" && (phase === "plan" || apply === "finished")) return undefined;
  const { id, applyId, abortedApply } = plan;
  if (abortedApply) return describeAbortedApply(abortedApply);
  const workspace = await findByName(call, plan.workspace);
  const hold = workspace.heldBecause && workspace.lockJobId === applyId ? `; ${explainLock(workspace)}` : "";
  return `plan ${id}: ${getPlanStatus(plan).reason || "it has no changes to apply"}${hold}`;
}

function getJobId({ id, applyId, lastApplyId }: PlanRow, phase: Phase): string | null {
  return phase === "plan" ? id : (applyId ?? lastApplyId);
}

function readCount(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (text !== null && !/^\d{1,15}$/.test(text)) throw refusal("invalid", `${name} must be a whole number`);
  return text === null ? undefined : Number(text);
}
