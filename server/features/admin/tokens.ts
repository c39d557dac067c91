import { create } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { toRole, toRoleName } from "../../../model/roles.js";
import { quoted } from "../../../model/text.js";
import { newToken, withPin } from "../../../model/tokens.js";
import { type CreateTokenRequest, type Token, TokenSchema } from "../../../proto/gen/muster/v1/token_service_pb.js";
import { canAccessPool, hasRole, type User } from "../../base/access/callers.js";
import { insertToken, lockToken, markRevoked, selectTokens, type TokenRow } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import { requirePools } from "../../base/pools/access.js";
import { dismissAgentsOfToken } from "../../core/dispatch/manage-agents.js";
import type { Context } from "../../core/state/context.js";
import { toTimestamp } from "../../platform/db/timestamps.js";

export function createToken({ db, settings }: Context, creator: User, request: CreateTokenRequest) {
  const scope = resolveScope(request, creator);
  const secret = newToken(scope.kind);
  const { expiresAt } = creator.token;
  return db.transaction(async (tx) => {
    await requirePools(tx, creator, scope.pools ?? []);
    const expiresInMs = request.expiresIn && durationMs(request.expiresIn);
    const row = await insertToken(tx, { ...scope, id: newId("token"), secret, expiresInMs, expiresAt });
    if (expiresAt && row.expiresAt && row.expiresAt > expiresAt) {
      throw refusal("forbidden", `a new token cannot outlive this one, which expires at ${expiresAt.toISOString()}`);
    }
    audit(tx, creator, { action: "token.create", subject: row.id, pool: row.pools, detail: summarizeToken(row) });
    return { token: describeToken(row), secret: withPin(secret, settings.pin) };
  });
}

function resolveScope({ scope, name }: CreateTokenRequest, creator: User) {
  if (scope.case === "agentPool") {
    const { pool, oneAgent } = scope.value;
    return { kind: "pool" as const, name: name || `${pool} agents`, role: null, pools: [pool], oneAgent };
  }
  if (scope.case !== "user") throw refusal("invalid", "a token needs a role or an agent pool");
  const role = toRoleName(scope.value.role);
  const pools = scope.value.pools.length > 0 ? [...new Set(scope.value.pools)] : null;
  if (!canAccessAllPools(creator, pools)) {
    throw refusal("forbidden", `a new token must be limited to this one's pools: ${creator.token.pools?.join(", ")}`);
  }
  return { kind: "user" as const, name: name || role, role, pools };
}

export async function listTokens({ db }: Context, user: User): Promise<Token[]> {
  return (await selectTokens(db)).filter((token) => mayManage(user, token)).map(describeToken);
}

export function revokeToken(context: Context, user: User, id: string, evict: boolean): Promise<Token> {
  return context.db.transaction(async (tx) => {
    const token = await lockToken(tx, id, "change");
    if (!token || token.origin === "built-in" || !mayManage(user, token)) {
      throw refusal("not_found", `no token has the ID ${quoted(id)}; see: muster token list`);
    }
    if (evict && token.kind !== "pool") throw refusal("invalid", "only a pool token has agents to evict");
    const revoked = await markRevoked(tx, id, evict);
    await dismissAgentsOfToken(context, tx, id, evict ? user.name : undefined);
    const detail = summarizeToken(token) + (evict ? "; its agents were evicted" : "");
    audit(tx, user, { action: "token.revoke", subject: id, pool: token.pools, detail });
    return describeToken(revoked);
  });
}

function summarizeToken({ name, role, pools }: TokenRow): string {
  return `${quoted(name)}, for ${role ? `the role ${role}` : "agents"} in ${pools?.join(", ") ?? "every pool"}`;
}

/**
 * An admin manages the tokens of its pools, and anyone their own logins. A login reaches only itself and those that it
 * has approved, so that a stolen one cannot end the others.
 */
function mayManage(user: User, { id, pools, parentId, rootId }: TokenRow): boolean {
  if (hasRole(user, "admin")) return canAccessAllPools(user, pools);
  return parentId !== null && [id, parentId, rootId].includes(user.token.id);
}

function canAccessAllPools(user: User, pools: string[] | null): boolean {
  return pools === null ? user.token.pools === null : pools.every((pool) => canAccessPool(user, pool));
}

export function describeToken(row: TokenRow): Token {
  return create(TokenSchema, {
    id: row.id,
    name: row.name,
    scope: row.role
      ? { case: "user", value: { role: toRole(row.role), pools: row.pools ?? [], workspaces: row.workspaces ?? [] } }
      : { case: "agentPool", value: { pool: row.pools?.[0], oneAgent: row.oneAgent } },
    createdAt: toTimestamp(row.createdAt),
    expiresAt: toTimestamp(row.expiresAt),
    revokedAt: toTimestamp(row.revokedAt),
    parentId: row.parentId ?? "",
    person: row.person?.name,
  });
}
