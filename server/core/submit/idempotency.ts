// A submission's hash would let whoever has the database test guesses at its values, so it is sealed with its specs.

import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import type { SealingBacklog } from "../../base/secrets/backlog.js";
import { type CipherSource, createCipherSource } from "../../base/secrets/cipher.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Transaction } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";
import { describeAll } from "../queries/read-job.js";
import type { Context } from "../state/context.js";
import { isSealedKind } from "../state/kinds.js";
import { claimSubmission, type Submission } from "../state/submission-store.js";

type KeyedHash = Pick<Submission, "tokenId" | "key" | "requestHash">;

/** A key holds for one token, or for all that one trust rule gives, since a job that is run again gets a new one. */
export function getKeyHolderId({ token }: User): string {
  return token.origin === "trust-rule" ? token.userId : token.id;
}

/** Returns the earlier submission with this key, or stores this one. The caller passes and gets unencrypted hashes. */
export async function claimKey(context: Context, tx: Transaction, submission: Submission) {
  const getCipher = createCipherSource(context, tx);
  const requestHash = submission.sealed ? await sealHash(getCipher, submission) : submission.requestHash;
  const earlier = await claimSubmission(tx, { ...submission, requestHash });
  if (!earlier?.sealed) return earlier;
  return { ...earlier, requestHash: (await getCipher()).open(earlier.requestHash, toHashLabel(earlier)) };
}

/** Answers a request whose key was used before, provided that it was for the same request. */
export async function describeEarlierJobs(context: Context, earlier: Submission, requestHash: Buffer): Promise<Job[]> {
  const used = `idempotency key ${quoted(earlier.key)} was used for`;
  if (!earlier.requestHash.equals(requestHash))
    throw refusal("already_exists", `${used} different jobs; choose another key`);
  const jobs = await describeAll(context, earlier.jobIds);
  if (jobs.length === earlier.jobIds.length) return jobs;
  throw refusal("already_exists", `${used} jobs that have since passed retention; choose another key`);
}

export const SUBMISSION_BACKLOG: SealingBacklog<KeyedHash & { kinds: string[] }, Context> = {
  table: "submissions",
  condition: sql`sealed is null`,
  columns: sql`
    ${columns("submissions", "token_id, key, request_hash")},
    array(select distinct kind from jobs where id = any(t.job_ids)) ${as("kinds", "text[]")}`,
  portion: 100,
  async seal(submission, { context, getCipher }) {
    if (!submission.kinds.some((kind) => isSealedKind(context, kind))) return sql`sealed = false`;
    return sql`sealed = true, request_hash = ${await sealHash(getCipher, submission)}`;
  },
};

async function sealHash(getCipher: CipherSource, submission: KeyedHash): Promise<Buffer> {
  return (await getCipher()).seal(submission.requestHash, toHashLabel(submission));
}

function toHashLabel({ tokenId, key }: KeyedHash): string {
  return `submission ${tokenId} ${key}`;
}
