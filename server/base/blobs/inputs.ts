import { refusal } from "../../../model/refusal.js";
import { splitSubfolder } from "../../../model/subfolders.js";
import { quoted } from "../../../model/text.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import type { User } from "../access/callers.js";
import { hasRole } from "../access/rights.js";
import { lockVerifiedBlobs } from "./store.js";
import { hasUploadedAll, insertInputs } from "./use-store.js";

/**
 * Refuses an input that the spec's pool does not have, and keeps the others from being deleted while their specs exist.
 */
export async function attachInputs(tx: Transaction, specs: { id: string; spec: JobSpec }[]): Promise<void> {
  const wanted = specs.flatMap(({ id, spec }) =>
    spec.inputs.map((input) => ({ id, pool: spec.pool, digest: splitSubfolder(input).source })),
  );
  if (wanted.length === 0) return;
  const distinct = new Map(wanted.map((input) => [input.digest + input.pool, input]));
  const blobs = await lockVerifiedBlobs(tx, [...distinct.values()]);
  const blobIds = new Map(blobs.map(({ id, pool, digest }) => [digest + pool, id]));
  const inputs = wanted.map(({ id, pool, digest }) => {
    const blobId = blobIds.get(digest + pool);
    if (blobId) return { specId: id, blobId };
    throw refusal("not_found", `pool ${quoted(pool)} has no input ${digest}; upload it, and then submit again`);
  });
  insertInputs(tx, inputs);
}

/**
 * A pool's operator can read any of its inputs anyway, by running a job on it. Anyone else may use only what it has
 * uploaded itself, so that knowing a digest gives it no access.
 */
export async function mayUseDigests(db: Queries, user: User, pool: string, digests: string[]): Promise<boolean> {
  return hasRole(user, "operator", { pool }) || hasUploadedAll(db, user.token.id, pool, digests);
}
