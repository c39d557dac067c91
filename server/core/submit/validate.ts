// The first of a submission's three stages. admit.ts makes the checks that need the database, and store-jobs.ts
// stores.
import { createHash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { newId } from "../../../model/ids.js";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { type JobSpec, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import type { Trust } from "../../base/access/trust.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import type { SubmittedJob } from "../state/kinds.js";
import { checkKindTakesFields, checkSpec } from "./check-spec.js";
import { fillDefaults, normalizeSpec } from "./defaults.js";
import type { BatchMembers } from "./members.js";
import { listNeededIds, type NamedJob, resolveNames } from "./resolve-needs.js";

/** A job or a batch that has passed every check that needs no database. Its own `needs` are IDs without folders. */
export interface ValidatedJob extends NamedJob, SubmittedJob {
  items: string[];
  pipelineId?: string;
  /** For the retry of a batch: the members that run again. */
  retriedMembers?: BatchMembers;
  /**
   * For a retry: the trust of the original job. For a schedule that is run by hand: that of its token. For a trigger's
   * job: that of its commit.
   */
  retriedTrust?: Trust;
}

/** The hash identifies the request under its idempotency key. Hashes are stored, so what goes into one must not change. */
export async function validateJobs(requests: JobSpec[]): Promise<{ jobs: ValidatedJob[]; hash: Buffer }> {
  checkNeedCount(requests);
  const hash = createHash("sha256");
  const named = await mapInSlices(requests, (request) => {
    checkSpec(request);
    const spec = normalizeSpec(request);
    checkKindTakesFields(spec);
    // A request that spells out a default counts as the same as one that does not.
    const withDefaults = fillDefaults(spec);
    const bytes = toBinary(JobSpecSchema, withDefaults);
    const items = request.batch?.items ?? [];
    hash
      .update(`${bytes.length}:${items.length}:`)
      .update(bytes)
      .update(`${items.join("\0")}\0`);
    return { id: newId(spec.batch ? "batch" : "job"), name: withDefaults.name, needs: spec.needs, spec, items };
  });
  const resolvedNeeds = resolveNames(named);
  const jobs = named.map((job, index) => {
    const needs = resolvedNeeds[index] ?? [];
    return { ...job, spec: { ...job.spec, needs }, needs: listNeededIds(needs) };
  });
  return { jobs, hash: hash.digest() };
}

function checkNeedCount(requests: JobSpec[]): void {
  const count = requests.reduce((sum, { needs }) => sum + needs.length, 0);
  if (count <= LIMITS.needsPerSubmission) return;
  const problem = `the jobs have ${count} needs, and the limit is ${LIMITS.needsPerSubmission} a submission`;
  throw refusal("invalid", `${problem}; split it, or let jobs need a batch`);
}
