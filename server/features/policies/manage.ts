import { createHash } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { LIMITS } from "../../../model/limits.js";
import { describePolicyReach, POLICY_FILE } from "../../../model/policies.js";
import { refusal } from "../../../model/refusal.js";
import { findPatternProblem, includesRight, overlaps } from "../../../model/rights.js";
import { quoted, truncate } from "../../../model/text.js";
import { formatSize } from "../../../model/units.js";
import { type Policy, PolicySchema, type SetPolicyRequest } from "../../../proto/gen/muster/v1/policy_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { ownsServer } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { getDefaultPool, requirePools } from "../../base/pools/access.js";
import type { Context } from "../../core/state/context.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import * as store from "./store.js";

/** A policy is tried on this when it is set. */
const EMPTY_PLAN = Buffer.from('{"resource_changes":[]}');
const MAX_PATH_BYTES = 250;
const MAX_ERROR_LENGTH = 2000;

export async function setPolicy(context: Context, user: User, request: SetPolicyRequest, signal: AbortSignal) {
  const { name, advisory, files } = request;
  const pool = request.pool || (ownsServer(user) ? null : getDefaultPool(user));
  const pools = pool === null ? [] : [pool];
  const workspaces = [...new Set(request.workspaces)];
  await requirePools(context.db, user, pools);
  const problem = workspaces.map(findPatternProblem).find(Boolean) ?? findFileProblem(files);
  if (problem) throw refusal("invalid", problem);
  await requireWorkingRules(name, files, signal);

  const content = JSON.stringify([name, advisory, Object.entries(files).sort()]);
  const revision = createHash("sha256").update(content).digest("hex");
  return context.db.transaction(async (tx) => {
    await requirePools(tx, user, pools);
    const before = await store.lockPolicy(tx, name);
    const replaces = before !== undefined && mayChange(user, before);
    const policy = { name, pool, workspaces, advisory, files, revision, updatedBy: user.name };
    store.reportPullRequestsAgain(tx, name);
    const row = await store.storePolicy(tx, policy, replaces);
    if (!row) throw refusal("already_exists", `policy ${name} belongs to another pool, or to all; choose another name`);
    store.forgetErrors(tx, name);
    store.reportPullRequestsAgain(tx, name);
    const described = describePolicy(row);
    const detail = `${advisory ? "advisory" : "mandatory"}, revision ${revision.slice(0, 12)}, for ${describePolicyReach(described)}`;
    audit(tx, user, { action: "policy.set", subject: name, pool: before?.pool ?? pool, detail });
    tx.afterCommit(() => context.notifier.send("policies"));
    return { policy: described, workspaceCount: await store.countCoveredWorkspaces(tx, name) };
  });
}

export async function listPolicies({ db }: Context, user: User): Promise<Policy[]> {
  return (await store.selectPolicies(db)).filter((row) => maySee(user, row)).map(describePolicy);
}

export function deletePolicy({ db }: Context, user: User, name: string): Promise<void> {
  return db.transaction(async (tx) => {
    const row = await store.lockPolicy(tx, name);
    if (!row || !maySee(user, row))
      throw refusal("not_found", `there is no policy ${quoted(name)}; see: muster tf policy list`);
    const pools = row.pool === null ? "every pool" : `pool ${row.pool}`;
    if (!mayChange(user, row)) throw refusal("forbidden", `deleting policy ${name} needs an admin of ${pools}`);
    store.reportPullRequestsAgain(tx, name);
    store.deletePolicyRow(tx, name);
    audit(tx, user, { action: "policy.delete", subject: name, pool: row.pool });
  });
}

function maySee({ rights }: User, { pool, workspaces }: store.PolicyRow): boolean {
  return workspaces.some((pattern) => rights.some((right) => overlaps(right, { ...right, pool, patterns: [pattern] })));
}

function mayChange({ rights }: User, { pool }: store.PolicyRow): boolean {
  return includesRight(rights, { role: "admin", pool, patterns: [] });
}

function describePolicy({ name, pool, workspaces, advisory, paths, updatedBy, updatedAt }: store.PolicyRow): Policy {
  return create(PolicySchema, {
    name,
    pool: pool ?? "",
    workspaces,
    advisory,
    files: paths,
    updatedBy,
    updatedAt: toTimestamp(updatedAt),
  });
}

function findFileProblem(files: Record<string, string>): string | undefined {
  const paths = Object.keys(files);
  let bytes = 0;
  for (const [path, text] of Object.entries(files)) {
    const isInside = path.split("/").every((name) => /^[^.\p{Cc}]\P{Cc}*$/u.test(name));
    if (!isInside || Buffer.byteLength(path) > MAX_PATH_BYTES)
      return `${quoted(path)} must be a relative path of up to ${MAX_PATH_BYTES} bytes, in which no name starts with a dot`;
    if (!POLICY_FILE.test(path)) return `${quoted(path)} is not a .rego, .json, .yaml or .yml file`;
    if (paths.some((other) => other.startsWith(`${path}/`))) return `${quoted(path)} is both a file and a folder`;
    if (text.includes("\0")) return `${quoted(path)} is not text; save it as UTF-8`;
    bytes += Buffer.byteLength(text);
  }
  if (bytes > LIMITS.policyBytes) return `a policy's files may take ${formatSize(LIMITS.policyBytes)} in all`;
  return paths.some((path) => path.endsWith(".rego")) ? undefined : "a policy needs a .rego file";
}

async function requireWorkingRules(name: string, files: Record<string, string>, signal: AbortSignal): Promise<void> {
  const { runConftest } = await import("./conftest/run.js");
  const { outcome, findings, cause } = await runConftest(files, EMPTY_PLAN, { signal, isStrict: false });
  if (outcome !== "error") return;
  const error = truncate(findings[0]?.text ?? "", MAX_ERROR_LENGTH);
  const hint = /undefined function (http|net\.lookup|opa|parse_|json\.\w+_schema)/.test(error)
    ? "; a policy cannot reach the network or the server's files"
    : "";
  throw refusal(cause === "no conftest" ? "wrong_state" : "invalid", `policy ${name} was not set: ${error}${hint}`);
}
