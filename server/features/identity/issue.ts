import { randomUUID } from "node:crypto";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { refusal } from "../../../model/refusal.js";
import { getEventName } from "../../../model/spec/revision.js";
import { quoted } from "../../../model/text.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { JobCaller } from "../../base/access/callers.js";
import type { Context } from "../../core/state/context.js";
import { findSpecOutline } from "../../core/state/specs.js";
import { selectTerraformRun } from "../terraform/store/plan-store.js";
import { ALGORITHM, LIFETIME_SECONDS, loadSigningKey } from "./signing-key.js";
import { selectSpecIdIfRunning } from "./store.js";

export const CLAIMS = "iss sub aud exp nbf iat jti pool workspace repo branch phase job_id attempt".split(" ");

// Tokens are valid from slightly in the past, for verifiers whose clocks are behind.
const LEEWAY_SECONDS = 30;

export function getIssuer({ settings }: Context): string {
  if (!settings.publicUrl) throw new Error("the server is still starting");
  return settings.publicUrl;
}

export async function issueIdentity(context: Context, { jobId, attempt, pool }: JobCaller, audience: string) {
  const { db } = context;
  // The attempt must be checked here, because a job token stays valid after its attempt is declared lost, so that files
  // can still be delivered.
  const specId = await selectSpecIdIfRunning(db, jobId, attempt);
  if (!specId) throw refusal("wrong_state", "the attempt has ended, and only a running one has an identity");
  const [spec, run] = await Promise.all([findSpecOutline(db, specId), selectTerraformRun(db, jobId)]);
  // Without its workspace, a plan's token would look like that of a command, which planners may not run.
  if (spec.kind.case === "terraform" && !run) throw refusal("wrong_state", "the job's workspace has gone");
  if (!Object.values(spec.identities).includes(audience))
    throw refusal("forbidden", `the job has no identity for ${quoted(audience)}; ask with --identity VAR=AUDIENCE`);

  // The subject is unambiguous, because the names of pools, workspaces, repositories and branches cannot contain a colon.
  const names = { pool, ...(run ? { workspace: run.workspace, phase: run.phase } : describeCommand(spec)) };
  const [{ SignJWT }, { id, key }] = await Promise.all([import("jose"), loadSigningKey(context)]);
  const now = Math.floor(Date.now() / 1000);
  const token = await new SignJWT({ ...names, job_id: jobId, attempt })
    .setProtectedHeader({ alg: ALGORITHM, typ: "JWT", kid: id })
    .setIssuer(getIssuer(context))
    .setSubject(Object.entries(names).flat().join(":"))
    .setAudience(audience)
    .setJti(randomUUID())
    .setIssuedAt(now)
    .setNotBefore(now - LEEWAY_SECONDS)
    .setExpirationTime(now + LIFETIME_SECONDS)
    .sign(key);
  return { token, lifetime: durationFromMs(LIFETIME_SECONDS * 1000) };
}

/** Whoever writes to a repository is not the pool's operator, and a pull request is not the branch that it is meant for. */
function describeCommand({ revision }: JobSpec): Record<string, string> {
  if (!revision) return { phase: "run" };
  const { repo, branch, proposed } = revision;
  return { repo, ...(!proposed && { branch }), phase: getEventName(revision) };
}
