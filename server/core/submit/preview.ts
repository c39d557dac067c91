import { decideByNeeds, toWhenName } from "../../../model/needs.js";
import { getPlace } from "../../../model/spec/kinds.js";
import { redactJobSpec } from "../../../model/spec/redaction.js";
import { isFinal } from "../../../model/states.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole } from "../../base/access/rights.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import { findNeedlessExclusion } from "../scheduler/explain.js";
import { findLastingObstacle } from "../scheduler/forecast.js";
import { selectAgentsWithStatus } from "../scheduler/store.js";
import type { Context } from "../state/context.js";
import { describeUnmetNeed } from "../state/need-wording.js";
import { type NodeRow, selectNodes } from "../state/node-store.js";
import { admitJobs } from "./admit.js";
import { pinJobs } from "./pin.js";
import { checkPlaceholders } from "./placeholders.js";
import { toPlacementRequest } from "./rows.js";
import { validateJobs } from "./validate.js";

/** Makes the checks of a submission, and says what it would store. */
export async function previewJobs(context: Context, user: User, requests: JobSpec[]) {
  const { db } = context;
  await mapInSlices(requests, (spec) => checkPlaceholders([spec]));
  const validated = await validateJobs(requests);
  const pinned = await pinJobs(context, user, validated.jobs);
  const jobs = await db.transaction((tx) => admitJobs(context, tx, user, pinned));
  const agents = await selectAgentsWithStatus(db, [...new Set(jobs.map(({ spec }) => spec.pool))]);
  const needed = await selectNodes(db, [...new Set(jobs.flatMap(({ needs }) => needs))]);
  const neededById = new Map(needed.map((node) => [node.id, node]));
  return mapInSlices(jobs, (job, index) => {
    const { total = 1, targets = [], refusalReason } = job.members ?? {};
    const spec = hasRole(user, "operator", getPlace(job.spec)) ? job.spec : redactJobSpec(job.spec);
    const request = toPlacementRequest(job, total);
    const cancellation = predictCancel(
      job.spec,
      job.needs.map((id) => neededById.get(id)),
    );
    return {
      // The needs are shown as they were given, since the IDs that their names resolved to are never stored.
      spec: { ...spec, needs: requests[index]?.needs ?? [] },
      jobs: total,
      targets,
      refused: refusalReason !== undefined,
      obstacle:
        refusalReason ??
        cancellation ??
        findLastingObstacle(request, agents, context) ??
        findNeedlessExclusion(request, agents),
    };
  });
}

/** A need is undefined if it is one of the jobs that are previewed. */
function predictCancel(spec: JobSpec, needs: (NodeRow | undefined)[]): string | undefined {
  const when = toWhenName(spec.when);
  const decision = decideByNeeds(
    when,
    needs.map((need) => need?.verdict ?? null),
  );
  if (decision === "wait" || decision === "run") return undefined;
  const need = needs.find((each) => each?.verdict === decision) ?? needs[0];
  if (!need || !isFinal(need.state)) return undefined;
  return `it would be ${describeUnmetNeed(when, decision, { neededId: need.id, neededName: need.name }, need.state)}`;
}
