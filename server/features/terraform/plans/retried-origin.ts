import { refusal } from "../../../../model/refusal.js";
import type { Queries } from "../../../platform/db/database.js";
import type { PlanRow } from "../store/plan-store.js";
import { hasNewerCommit, type PlanOrigin } from "../store/revision-store.js";

/** A retry is of the same commit, so one of a pull request's plan cannot be applied either. Lock the workspace first. */
export async function findRetriedOrigin(db: Queries, retried: PlanRow | undefined): Promise<PlanOrigin | undefined> {
  if (!retried?.revision) return undefined;
  const { id, repoId, ref, headVersion, revision, authorIds } = retried;
  if (await hasNewerCommit(db, id))
    throw refusal("wrong_state", `plan ${id} cannot be retried, since a newer commit has been planned`);
  return { repoId, ref: ref ?? "", headVersion, revision, authorIds };
}
