import { create } from "@bufbuild/protobuf";
import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import { newToken } from "../../../model/tokens.js";
import {
  type TrustRule,
  TrustRuleSchema,
  type UpdateTrustRuleRequest,
} from "../../../proto/gen/muster/v1/federation_service_pb.js";
import { isPersonPresent, listCreatorIds, type User } from "../../base/access/callers.js";
import { lockAgainstDisabling } from "../../base/access/people-store.js";
import { describeScope, readScope, toScopeMessage } from "../../base/access/scopes.js";
import { insertToken, type NewToken } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import { requireExistingPools } from "../../base/pools/access.js";
import type { Database, Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { selectSchedulesOfUser } from "../schedules/store.js";
import { stopWebhooksOfUsers } from "../webhooks/store.js";
import { checkConditions, checkKeys } from "./check-rule.js";
import * as store from "./store.js";

const DEFAULT_LIFETIME_MS = 3_600_000;

export function createRule(db: Database, user: User, request: TrustRule | undefined): Promise<TrustRule> {
  if (!request?.scope) throw refusal("invalid", "a trust rule needs a role");
  requireLastingUser(user);
  checkConditions(request);
  const { name, issuer, audience, subject, claims, jwks, lifetime } = request;
  const wanted = {
    id: newId("rule"),
    name,
    issuer,
    audience,
    subject,
    claims,
    jwks: jwks || null,
    ...readScope(request.scope),
    creatorIds: listCreatorIds(user),
    lifetimeMs: lifetime ? durationMs(lifetime) : DEFAULT_LIFETIME_MS,
    createdBy: user.name,
  };
  return db.transaction(async (tx) => {
    await lockAgainstDisabling(tx, user);
    await requireExistingPools(tx, wanted.pools ?? []);
    const rule = await store.insertRuleIfNew(tx, wanted);
    if (!rule) throw refusal("already_exists", `trust rule ${name} already exists; delete it, or choose another name`);
    // This token has the rule's own ID and no end, and nobody knows its secret. The rule's schedules submit with it.
    await insertToken(tx, { ...buildToken(rule), id: rule.id });
    const conditions = [subject, ...Object.entries(claims).map((pair) => pair.join("="))].join(", ");
    const detail = `${describeScope(rule)}, for ${conditions} of ${issuer}, with the audience ${audience}`;
    audit(tx, user, { action: "trust.create", subject: name, pool: rule.pools, detail });
    return describeRule(rule);
  });
}

export function updateRule(db: Database, user: User, request: UpdateTrustRuleRequest): Promise<TrustRule> {
  const { name, jwks, resume } = request;
  requireLastingUser(user);
  if (jwks || !resume) checkKeys(jwks);
  return db.transaction(async (tx) => {
    await lockAgainstDisabling(tx, user);
    const { id, pools } = await findRule(tx, name);
    if (jwks) store.storeRuleKeys(tx, id, jwks, listCreatorIds(user));
    if (resume) store.resumeRule(tx, id);
    const detail = [jwks && "keys", resume && "resumed"].filter(Boolean).join(", ");
    audit(tx, user, { action: "trust.set", subject: name, pool: pools, detail });
    return describeRule(await findRule(tx, name));
  });
}

export async function listRules(db: Queries): Promise<TrustRule[]> {
  return (await store.selectRules(db)).map(describeRule);
}

/** Returns the names of the schedules that stop with it. */
export function deleteRule(db: Database, user: User, name: string): Promise<string[]> {
  return db.transaction(async (tx) => {
    const rule = await store.deleteRuleIfExists(tx, name);
    if (!rule) throw noSuchRule(name);
    store.stopRules(tx, [rule.id]);
    stopWebhooksOfUsers(tx, [rule.id], `trust rule ${name}, which created it, has been deleted`);
    audit(tx, user, { action: "trust.delete", subject: name, pool: rule.pools });
    return (await selectSchedulesOfUser(tx, rule.id)).map((schedule) => schedule.name);
  });
}

export function buildToken({ id, name, role, pools, workspaces, creatorIds }: store.RuleRow): NewToken {
  return {
    id: newId("token"),
    secret: newToken("user"),
    kind: "user",
    origin: "trust-rule",
    trustRuleId: id,
    name,
    role,
    pools,
    workspaces,
    creatorIds,
  };
}

/** A rule gives tokens without end, so a token that expires could use one to outlive itself. */
function requireLastingUser(user: User): void {
  if (!user.token.expiresAt || isPersonPresent(user)) return;
  throw refusal("forbidden", "a trust rule would outlive this token; sign in, or use a token that does not expire");
}

async function findRule(db: Queries, name: string): Promise<store.RuleRow> {
  const rule = await store.selectRule(db, name);
  if (!rule) throw noSuchRule(name);
  return rule;
}

function noSuchRule(name: string): Error {
  return refusal("not_found", `there is no trust rule ${quoted(name)}; see: muster trust list`);
}

function describeRule(rule: store.RuleRow): TrustRule {
  const { id, name, issuer, audience, subject, claims, createdBy } = rule;
  return create(TrustRuleSchema, {
    id,
    name,
    issuer,
    audience,
    subject,
    claims,
    jwks: rule.jwks ?? "",
    scope: toScopeMessage(rule),
    lifetime: durationFromMs(rule.lifetimeMs),
    stopped: rule.isStopped,
    createdBy,
    createdAt: toTimestamp(rule.createdAt),
  });
}
