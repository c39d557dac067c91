import { createHmac } from "node:crypto";
import { create, fromBinary } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { type AllocationId, allocationKey } from "../../model/ids.js";
import { jobTokenOf } from "../../model/job-token.js";
import { withPin } from "../../model/tokens.js";
import { type Start, StartSchema } from "../../proto/gen/muster/v1/agent_service_pb.js";
import { JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import type { AgentCaller } from "../access/callers.js";
import { hashOf } from "../access/store.js";
import { hear, whyClosed } from "../agents/session.js";
import type { AgentRow } from "../agents/store.js";
import { lockStopCauses } from "../batches/store.js";
import type { Context } from "../context.js";
import { membershipOf } from "../jobs/describe.js";
import { type LockedJob, lockJobsWithSpecs } from "../jobs/store.js";
import { type Move, moveJobs, stopRunning } from "../jobs/transitions.js";
import { openSecrets } from "../secrets/uses.js";
import { insertAttempts, type NewAttempt, selectAttempts } from "./store.js";

export function startJobs(
  context: Context,
  caller: AgentCaller,
  session: number,
  asked: AllocationId[],
): Promise<Start[]> {
  const { maxLogBytes, pin } = context.settings;
  const ids = asked.map(({ jobId }) => jobId);
  return context.db.transaction(async (tx) => {
    const [agent, locked] = await Promise.all([hear(context, tx, caller, session), lockJobsWithSpecs(tx, ids)]);
    const stopCauses = await lockStopCauses(
      tx,
      locked.flatMap(({ batchId }) => batchId ?? []),
    );
    const answers = new Map<string, Start["answer"]>();
    const moves: Move[] = [];
    const attempts: NewAttempt[] = [];
    const wanted = new Set(asked.map(allocationKey));
    const own = locked.flatMap((job) => {
      const key = allocationKey({ jobId: job.id, number: job.allocation });
      return job.agentId === agent.id && wanted.has(key) ? { job, key, spec: fromBinary(JobSpecSchema, job.spec) } : [];
    });
    const secretsFor = await openSecrets(
      context,
      tx,
      own.map(({ spec }) => spec),
    );

    for (const { job, key, spec } of own) {
      const objection = objectionTo(job, agent, stopCauses.get(job.batchId ?? ""));
      if (objection) {
        answers.set(key, { case: "refusal", value: objection });
        continue;
      }
      const token = jobTokenOf(createHmac, caller.secret, key);
      const isRepeat = job.state === "running";
      const secrets = secretsFor(spec);
      // A kind's hook comes last, because it takes the job to be starting.
      const hindrance =
        secrets.hindrance ??
        (isRepeat ? undefined : await context.kinds[job.kind]?.mayStart(tx, job.id, spec, agent.labels));
      if (hindrance) {
        answers.set(key, { case: "refusal", value: hindrance });
        // Only its agent can say that an attempt that has started is over.
        if (isRepeat) await stopRunning(context, tx, [job.id], `Muster (${hindrance})`, false);
        else moves.push({ job, to: "canceled", cause: `canceled, because ${hindrance}` });
        continue;
      }
      const attempt = isRepeat ? job.attempt : job.attempt + 1;
      const [earlier] = isRepeat ? await selectAttempts(tx, job.id, attempt) : [];
      const grant = {
        attempt,
        spec,
        secrets: secrets.values,
        member: membershipOf(job),
        jobToken: withPin(token, pin),
        logLimit: BigInt(earlier?.logLimit ?? maxLogBytes),
      };
      answers.set(key, create(StartSchema, { answer: { case: "grant", value: grant } }).answer);
      if (isRepeat) continue;
      moves.push({
        job,
        to: "running",
        cause: `started on agent ${agent.name}`,
        agentId: agent.id,
        agentName: agent.name,
      });
      attempts.push({
        jobId: job.id,
        number: attempt,
        allocation: job.allocation,
        timeoutMs: spec.timeout ? durationMs(spec.timeout) : null,
        fenced: spec.fence === true,
        tokenHash: hashOf(token),
      });
    }

    moveJobs(context, tx, moves);
    insertAttempts(tx, attempts, agent, maxLogBytes);
    const gone = { case: "refusal", value: "the allocation was taken back" } as const;
    return asked.map((allocation) => create(StartSchema, { answer: answers.get(allocationKey(allocation)) ?? gone }));
  });
}

function objectionTo(job: LockedJob, agent: AgentRow, batchStopCause?: string | null): string | undefined {
  if (job.state === "allocated") return batchStopCause ?? whyClosed(agent);
  if (job.state !== "running") return "the attempt has ended";
  return job.canceledBy === null ? undefined : "the job was canceled";
}
