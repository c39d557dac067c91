// A schedule keeps its jobs as templates, which each tick submits afresh.
import { toBinary } from "@bufbuild/protobuf";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { getPlace } from "../../../model/spec/kinds.js";
import { splitSubfolder } from "../../../model/subfolders.js";
import { quoted } from "../../../model/text.js";
import { formatSize } from "../../../model/units.js";
import { type JobSpec, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import type { CipherSource } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { getKind } from "../../core/state/kinds.js";
import { openSpec } from "../../core/state/specs.js";
import { admitJobs, countJobs } from "../../core/submit/admit.js";
import { pinJobs } from "../../core/submit/pin.js";
import { checkPlaceholders } from "../../core/submit/placeholders.js";
import { type ValidatedJob, validateJobs } from "../../core/submit/validate.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import { type ScheduleRow, selectScheduleSpecs } from "./store.js";

interface Templates {
  given: JobSpec[];
  validated: ValidatedJob[];
}

/** Makes the checks that need no transaction. A job without a name takes the schedule's. */
export async function prepareTemplates(
  context: Context,
  user: User,
  name: string,
  jobs: JobSpec[],
): Promise<Templates> {
  const given = jobs.map((job) => ({ ...job, name: job.name || name }));
  await checkJobs(given);
  checkPlaceholders(given);
  const validated = (await validateJobs(given)).jobs.map((job) => ({ ...job, isTemplate: true }));
  // Each tick pins the jobs for itself, so this only shows that it can.
  await pinJobs(context, user, validated);
  return { given, validated };
}

/** Returns the specs to store for the schedule with that ID, and their places. */
export async function admitTemplates(context: Context, tx: Transaction, user: User, id: string, templates: Templates) {
  // Temporary obstacles, such as an offline agent, are ignored here, since they may be gone by the first tick.
  const admitted = await admitJobs(context, tx, user, templates.validated);
  const total = countJobs(admitted);
  if (total > LIMITS.jobsPerTick)
    throw refusal("invalid", `that makes ${total} jobs, and the limit is ${LIMITS.jobsPerTick} a tick; split it`);
  const specs = admitted.map((job, index) => ({
    id: `${id}.${index}`,
    spec: toTemplateSpec(context, job, templates.given[index]?.needs),
  }));
  const [workspace = null, ...others] = new Set(specs.map(({ spec }) => getPlace(spec).workspace));
  const pools = [...new Set(specs.map(({ spec }) => spec.pool))].sort();
  return { specs, pools, workspace: others.length > 0 ? null : workspace };
}

/** Reads a schedule's jobs, with new IDs, for one submission. */
export async function loadJobs(getCipher: CipherSource, db: Queries, schedule: ScheduleRow): Promise<ValidatedJob[]> {
  const stored = await selectScheduleSpecs(db, schedule);
  return (await validateJobs(await mapInSlices(stored, (spec) => openSpec(getCipher, spec)))).jobs;
}

async function checkJobs(jobs: JobSpec[]): Promise<void> {
  if (jobs.some(({ interactive }) => interactive))
    throw refusal("invalid", "a schedule's job cannot be interactive, since nobody is there to give it stdin");
  // A job outside the schedule would eventually be deleted by retention, and every later tick would then be refused.
  const names = new Set(jobs.map(({ name }) => name));
  const externalNeed = jobs
    .flatMap(({ needs }) => needs)
    .find((need) => !names.has(splitSubfolder(need, (text) => names.has(text)).source));
  if (externalNeed !== undefined)
    throw refusal(
      "invalid",
      `a schedule's jobs can need only each other, by name, and none is ${quoted(externalNeed)}`,
    );
  const sizes = await mapInSlices(jobs, (job) => toBinary(JobSpecSchema, job).length);
  if (sizes.reduce((sum, size) => sum + size, 0) > LIMITS.scheduleBytes)
    throw refusal("invalid", `the jobs pass the limit of ${formatSize(LIMITS.scheduleBytes)} a schedule; split it`);
}

/**
 * Returns the spec to store in the schedule: it has its defaults filled in, and can be submitted again at each tick.
 */
function toTemplateSpec(context: Context, { spec, items }: ValidatedJob, needs: string[] = []): JobSpec {
  return { ...getKind(context, spec).toRequest(spec), needs, batch: spec.batch && { ...spec.batch, items } };
}
