import { refusal } from "../../../model/refusal.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole } from "../../base/access/rights.js";
import { selectPoolLimits } from "../../base/pools/store.js";
import type { Queries } from "../../platform/db/database.js";
import type { AdmittedJob } from "./admit.js";

/**
 * Refuses a priority that would get round fair share, and a batch that its user's limit would never let start. A retry and
 * a schedule's tick get the highest priority that is allowed instead, since nobody is choosing one for them.
 */
export async function applyPoolLimits(db: Queries, user: User, jobs: AdmittedJob[]): Promise<void> {
  const isAdmin = ({ pool }: JobSpec) => hasRole(user, "admin", { pool });
  const limited = jobs.filter(({ spec }) => (spec.priority > 0 && !isAdmin(spec)) || spec.batch?.allOrNothing);
  if (limited.length === 0) return;
  const pools = await selectPoolLimits(db, [...new Set(limited.map(({ spec }) => spec.pool))]);
  for (const { spec, members, retriedId } of limited) {
    const { maxPriority = 0, maxPerUser = 0 } = pools.find(({ name }) => name === spec.pool) ?? {};
    if (!isAdmin(spec) && (retriedId || user.schedule)) spec.priority = Math.min(spec.priority, maxPriority);
    if (spec.priority > maxPriority && !isAdmin(spec)) {
      const problem = `only an admin may give a priority above ${maxPriority} in pool ${spec.pool}`;
      throw refusal(
        "forbidden",
        `${problem}; lower it, or have one run: muster pool set ${spec.pool} --max-priority ${spec.priority}`,
      );
    }
    if (spec.batch?.allOrNothing && maxPerUser > 0 && (members?.total ?? 0) > maxPerUser) {
      const problem = `pool ${spec.pool} runs at most ${maxPerUser} of one user's jobs at a time`;
      throw refusal("wrong_state", `${problem}, so ${members?.total} members with --all-or-nothing would never start`);
    }
  }
}
