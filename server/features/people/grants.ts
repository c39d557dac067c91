import { create } from "@bufbuild/protobuf";
import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { describeReach, findPatternProblem } from "../../../model/rights.js";
import { toRole } from "../../../model/roles.js";
import { toGrantedRight } from "../../../model/teams.js";
import { quoted } from "../../../model/text.js";
import {
  type CreateGrantRequest,
  type RevokeGrantRequest,
  type TeamGrant,
  TeamGrantSchema,
} from "../../../proto/gen/muster/v1/people_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { changeKeepingAnAdmin } from "../../base/access/last-admin.js";
import { audit } from "../../base/audit/audit.js";
import { requireExistingPools } from "../../base/pools/access.js";
import type { Database, Transaction } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import * as store from "./team-store.js";

export function createGrant(db: Database, user: User, request: CreateGrantRequest): Promise<TeamGrant> {
  const { team } = request;
  const { role, pool, patterns } = toGrantedRight(request);
  const [workspace = null] = patterns;
  const problem = workspace !== null && findPatternProblem(workspace);
  if (problem) throw refusal("invalid", problem, "workspace");
  const wanted = { id: newId("grant"), team, role, pool, workspace, createdBy: user.name };
  return db.transaction(async (tx) => {
    await findTeam(tx, team);
    if (pool !== null) await requireExistingPools(tx, [pool]);
    const grant = await store.insertGrantIfNew(tx, wanted);
    if (!grant) throw refusal("already_exists", `team ${team} already has ${summarizeGrant(wanted)}`);
    auditGrant(tx, user, "grant.create", grant);
    return describeGrant(grant);
  });
}

export function listGrants(db: Database, team: string): Promise<TeamGrant[]> {
  return db.transaction(async (tx) => {
    if (team) await findTeam(tx, team);
    return (await store.selectGrants(tx, team)).map(describeGrant);
  });
}

export function revokeGrant(db: Database, user: User, { id, force }: RevokeGrantRequest): Promise<TeamGrant> {
  return changeKeepingAnAdmin(db, force, async (tx) => {
    const grant = await store.deleteGrant(tx, id);
    if (!grant) throw refusal("not_found", `no grant has the ID ${quoted(id)}; see: muster grant list`);
    auditGrant(tx, user, "grant.revoke", grant);
    return describeGrant(grant);
  });
}

/** Locks the team. */
export async function findTeam(tx: Transaction, name: string): Promise<store.TeamRow> {
  const team = await store.lockTeam(tx, name);
  if (team) return team;
  throw refusal("not_found", `there is no team ${quoted(name)}; see "muster team list", or "muster team create"`);
}

/** As in "the role operator on workspaces staging-*". */
export function summarizeGrant({ role, pool, workspace }: Pick<store.GrantRow, "role" | "pool" | "workspace">): string {
  return `the role ${role} on ${describeReach({ pool, patterns: workspace === null ? [] : [workspace] })}`;
}

export function describeGrant({ id, team, role, pool, workspace, createdBy, createdAt }: store.GrantRow): TeamGrant {
  const grant = create(TeamGrantSchema, { id, team, role: toRole(role), createdBy, createdAt: toTimestamp(createdAt) });
  if (pool !== null) return { ...grant, place: { case: "pool", value: pool } };
  if (workspace !== null) return { ...grant, place: { case: "workspace", value: workspace } };
  return { ...grant, place: { case: "everyPool", value: true } };
}

function auditGrant(tx: Transaction, user: User, action: `grant.${string}`, grant: store.GrantRow): void {
  const detail = `${summarizeGrant(grant)}, for team ${grant.team}`;
  audit(tx, user, { action, subject: grant.id, pool: grant.pool, detail });
}
