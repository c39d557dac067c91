// What a job's row repeats of its spec, so that the scheduler never has to decode one.
import { durationMs } from "@bufbuild/protobuf/wkt";
import { listRequiredFeatures } from "../../../model/spec/features.js";
import { getKindName, getPlace } from "../../../model/spec/kinds.js";
import { isPerAgentStrategy, toStrategyName } from "../../../model/strategies.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import { getUserId, type User } from "../../base/access/callers.js";
import type { Trust } from "../../base/access/trust.js";
import type { ExplainedRequest } from "../scheduler/explain.js";
import type { Demand } from "../state/placement.js";
import type { Author, NewJob } from "../state/submission-store.js";
import type { ValidatedJob } from "./validate.js";

export interface TrustedSpec {
  spec: JobSpec;
  trust: Trust;
  userId: string;
}

/** `total` is the number of members, for a batch. */
export function toNewJob(job: TrustedSpec & ValidatedJob, total?: number): NewJob {
  const { id, spec, trust, pipelineId, retriedId } = job;
  const { name, pool, retries, group, batch, queueTimeout } = spec;
  // A batch's --max-parallel works as a group that is named after the batch.
  const limits = [group?.limit, batch?.maxParallel].filter((limit): limit is number => Boolean(limit));
  return {
    id,
    name,
    pool,
    workspace: getPlace(spec).workspace,
    retries,
    trust,
    kind: getKindName(spec),
    pipelineId,
    retryOf: retriedId,
    allowFailure: spec.allowFailure,
    state: spec.needs.length > 0 || spec.approve ? "blocked" : "queued",
    demand: toDemand(job, total),
    queueTimeoutMs: queueTimeout ? durationMs(queueTimeout) : null,
    groupName: limits.length > 0 ? (group?.name ?? job.retriedMembers?.firstBatchId ?? id) : null,
    groupLimit: limits.length > 0 ? Math.min(...limits) : null,
  };
}

export function toAuthor(user: User): Author {
  const { name, token, schedule } = user;
  return { submittedBy: name, tokenId: token.id, userId: getUserId(user), schedule };
}

export function toPlacementRequest(job: TrustedSpec, total?: number): ExplainedRequest {
  const { name, pool } = job.spec;
  return { name, pool, demand: toDemand(job, total), targetAgentId: null, targetAgentName: null, avoidAgentId: null };
}

function toDemand({ spec, trust, userId }: TrustedSpec, total?: number): Demand {
  const unlessEmpty = <Value extends object>(value: Value) => (Object.keys(value).length > 0 ? value : undefined);
  const strategy = toStrategyName(spec.strategy);
  return {
    userId,
    trust: trust === "operator" ? undefined : trust,
    require: unlessEmpty(spec.require),
    resources: unlessEmpty(spec.resources),
    features: unlessEmpty(listRequiredFeatures(spec)),
    priority: spec.priority || undefined,
    strategy: isPerAgentStrategy(strategy) ? undefined : strategy,
    maxPerAgent: spec.maxPerAgent || undefined,
    exclusive: spec.exclusive || undefined,
    together: spec.batch?.allOrNothing ? total : undefined,
  };
}
