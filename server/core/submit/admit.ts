// The second stage of a submission: the checks that need the database or the caller's identity. It stores nothing.
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { getPlace } from "../../../model/spec/kinds.js";
import { getUserId, type User } from "../../base/access/callers.js";
import { requireAccess, requireRole } from "../../base/access/rights.js";
import { getTrust, minTrust, type Trust } from "../../base/access/trust.js";
import { getDefaultPool, requireExistingPools } from "../../base/pools/access.js";
import { checkSecrets } from "../../base/secrets/uses.js";
import type { Transaction } from "../../platform/db/database.js";
import { Pacer, splitByWeight } from "../../platform/pacing/slices.js";
import type { Context } from "../state/context.js";
import { type Admitted, getKind } from "../state/kinds.js";
import { checkFieldRoles } from "./check-spec.js";
import { fillDefaults } from "./defaults.js";
import { type BatchMembers, planMembers } from "./members.js";
import { applyPoolLimits } from "./pool-limits.js";
import { checkNeeds } from "./resolve-needs.js";
import type { ValidatedJob } from "./validate.js";

/** A job or a batch that may be stored. Its spec is complete, with every default filled in. */
export interface AdmittedJob extends ValidatedJob, Pick<Admitted, "onStored"> {
  trust: Trust;
  userId: string;
  /** Set for a batch. */
  members?: BatchMembers;
}

const SECRETS_PER_STATEMENT = 10_000;

export async function admitJobs(
  context: Context,
  tx: Transaction,
  user: User,
  validated: ValidatedJob[],
): Promise<AdmittedJob[]> {
  const pacer = new Pacer();
  const jobs: AdmittedJob[] = [];
  for (const job of validated) {
    await pacer.yieldIfDue();
    jobs.push(await admitByKind(context, tx, user, job));
  }
  const specs = jobs.map(({ spec }) => spec);
  const pools = specs.map(({ pool }) => pool);
  await Promise.all([requireExistingPools(tx, pools), checkNeeds(tx, user, jobs)]);
  for (const part of splitByWeight(specs, SECRETS_PER_STATEMENT, ({ secrets }) => secrets.length)) {
    await checkSecrets(tx, part);
  }
  for (const job of jobs) {
    if (job.spec.batch) job.members = await planMembers(tx, job, context.settings.publicUrl);
  }
  await applyPoolLimits(tx, user, jobs);
  const total = countJobs(jobs);
  if (total > LIMITS.jobsPerSubmission) {
    const problem = `that makes ${total} jobs, and the limit is ${LIMITS.jobsPerSubmission} a submission`;
    throw refusal("invalid", `${problem}; split it`);
  }
  return jobs;
}

/** Each member of a batch counts as a job. */
export function countJobs(jobs: AdmittedJob[]): number {
  return jobs.reduce((sum, { members }) => sum + (members?.total ?? 1), 0);
}

async function admitByKind(context: Context, tx: Transaction, user: User, job: ValidatedJob): Promise<AdmittedJob> {
  const kind = getKind(context, job.spec);
  const { spec: completed, trustLimit = "owner", onStored } = await kind.admit(context, tx, user, job);
  // The name was settled before the kind completed the spec, since other jobs' needs may refer to it.
  const spec = fillDefaults({ ...completed, name: job.name, pool: completed.pool || getDefaultPool(user) });
  requireRole(user, kind.role, getPlace(spec), kind.action);
  requireAccess(user, getPlace(spec));
  checkFieldRoles(user, spec);
  // A job is trusted no further than anyone who had a hand in it, so an admin's retry does not vouch for another's command.
  const trust = [job.retriedTrust ?? "owner", trustLimit].reduce(minTrust, getTrust(user, spec.pool));
  return { ...job, spec, trust, userId: getUserId(user), onStored };
}
