import { create } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import {
  describeReach,
  includesRight,
  includesRole,
  listScopeRights,
  overlaps,
  type Scope,
} from "../../../model/rights.js";
import { quoted } from "../../../model/text.js";
import { newToken, withPin } from "../../../model/tokens.js";
import {
  type CreateTokenRequest,
  type RevokeTokenRequest,
  type Token,
  TokenSchema,
} from "../../../proto/gen/muster/v1/token_service_pb.js";
import { isPersonPresent, listCreatorIds, requireValidToken, type User } from "../../base/access/callers.js";
import { changeKeepingAnAdmin } from "../../base/access/last-admin.js";
import { countCreatedTokens, ensurePersonToken } from "../../base/access/people-store.js";
import { describeRights, requireRole } from "../../base/access/rights.js";
import { describeScope, readScope, toScopeMessage } from "../../base/access/scopes.js";
import { insertToken, lockToken, markRevoked, selectTokens, type TokenRow } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import { requireExistingPools } from "../../base/pools/access.js";
import { dismissAgentsOfToken } from "../../core/dispatch/manage-agents.js";
import type { Context } from "../../core/state/context.js";
import type { Transaction } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";

const MAX_TOKENS_PER_PERSON = 100;

export function createToken({ db, settings }: Context, creator: User, request: CreateTokenRequest) {
  const scope = resolveScope(request, creator);
  const secret = newToken(scope.kind);
  // A fleet must not stop when the login of the person who set it up does.
  const expiresAt = scope.kind === "pool" && isPersonPresent(creator) ? null : creator.token.expiresAt;
  return db.transaction(async (tx) => {
    if (creator.token.personId) await requireRoomForToken(tx, creator, creator.token.personId);
    await requireExistingPools(tx, scope.pools ?? []);
    const expiresInMs = request.expiresIn && durationMs(request.expiresIn);
    const creatorIds = listCreatorIds(creator);
    const row = await insertToken(tx, { ...scope, id: newId("token"), secret, creatorIds, expiresInMs, expiresAt });
    if (expiresAt && row.expiresAt && row.expiresAt > expiresAt) {
      throw refusal("forbidden", `a new token cannot outlive this one, which expires at ${expiresAt.toISOString()}`);
    }
    audit(tx, creator, { action: "token.create", subject: row.id, pool: row.pools, detail: summarizeToken(row) });
    return { token: describeToken(row), secret: withPin(secret, settings.pin) };
  });
}

/** With its locks, disabling the person or revoking the creator either comes first, or also revokes the new token. */
async function requireRoomForToken(tx: Transaction, { name, token }: User, personId: string): Promise<void> {
  const own = await ensurePersonToken(tx, personId);
  if (!own) throw refusal("bad_token", `${name} has been disabled; ask an admin`);
  requireValidToken((await lockToken(tx, token.id, "share")) ?? token);
  if ((await countCreatedTokens(tx, personId)) < MAX_TOKENS_PER_PERSON) return;
  const problem = `${name} has reached the limit of ${MAX_TOKENS_PER_PERSON} tokens`;
  throw refusal("wrong_state", `${problem}; see "muster token list", and revoke some`);
}

function resolveScope({ scope, name }: CreateTokenRequest, creator: User) {
  if (scope.case === "agentPool") {
    const { pool, oneAgent } = scope.value;
    requireRole(creator, "admin", { pool }, "creating a pool token");
    return { kind: "pool" as const, name: name || `${pool} agents`, role: null, pools: [pool], oneAgent };
  }
  if (scope.case !== "user") throw refusal("invalid", "a token needs a role or an agent pool");
  const wanted = readScope(scope.value);
  requireNoWider(creator, wanted);
  const { id, personId, trustRuleId } = creator.token;
  const creatorTokenId = personId ? id : undefined;
  return { ...wanted, kind: "user" as const, name: name || wanted.role, personId, trustRuleId, creatorTokenId };
}

/**
 * A token stays within the scope of the one that creates it. A person's is also cut down to their rights at each call,
 * so it only has to be of use now, which keeps a mistake from showing up much later.
 */
function requireNoWider(creator: User, wanted: Scope): void {
  const own = getScope(creator.token);
  if (!isWithinScope(wanted, own))
    throw refusal("forbidden", `a new token cannot reach further than this one, which is for ${describeScope(own)}`);
  if (!creator.token.person) return;
  const granted = creator.rights.filter(({ role }) => includesRole(role, wanted.role));
  const lacking = listScopeRights(wanted).find((right) => !granted.some((each) => overlaps(each, right)));
  if (!lacking) return;
  const problem = `the token would not have the role ${wanted.role} on ${describeReach(lacking)}`;
  throw refusal("forbidden", `${problem}, since ${creator.name} has ${describeRights(creator)}`);
}

export async function listTokens({ db }: Context, user: User): Promise<Token[]> {
  return (await selectTokens(db)).filter((token) => mayManage(user, token)).map(describeToken);
}

export function revokeToken(context: Context, user: User, { id, evict, force }: RevokeTokenRequest): Promise<Token> {
  return changeKeepingAnAdmin(context.db, force, async (tx) => {
    const token = await lockToken(tx, id, "change");
    if (!token || isInternal(token) || !mayManage(user, token)) {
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

/** The tokens that stand for the built-in agent, a person, a repository or a trust rule end only with those. */
function isInternal({ id, origin, trustRuleId }: TokenRow): boolean {
  return origin === "built-in" || origin === "person" || origin === "repo" || id === trustRuleId;
}

function summarizeToken(token: TokenRow): string {
  const reach = token.role ? describeScope(getScope(token)) : `agents in ${token.pools}`;
  const isLimit = token.role !== null && token.person !== null;
  return `${quoted(token.name)}, for ${isLimit ? `the rights of ${token.person?.name}, up to ` : ""}${reach}`;
}

/** A pool token has no role, and counts as an admin's, since it takes one to create it. */
function getScope({ role, pools, workspaces }: TokenRow): Scope {
  return { role: role ?? "admin", pools, workspaces };
}

/**
 * An admin manages the tokens within what it is an admin of, a person's browser all of theirs, and anyone their own
 * logins. A login reaches itself, those that it has approved and the tokens of its person's that it could have created,
 * but not the other logins, so that a stolen one cannot end them.
 */
function mayManage(user: User, token: TokenRow): boolean {
  const { id, parentId, rootId, personId } = token;
  const asAdmin = listScopeRights({ ...getScope(token), role: "admin" });
  if (asAdmin.every((right) => includesRight(user.rights, right))) return true;
  if (parentId !== null) return [id, parentId, rootId].includes(user.token.id);
  if (personId === null || personId !== user.token.personId) return false;
  return id === user.token.id || (isPersonPresent(user) && isWithinScope(getScope(token), getScope(user.token)));
}

function isWithinScope(narrower: Scope, wider: Scope): boolean {
  const limits = listScopeRights(wider);
  return listScopeRights(narrower).every((right) => includesRight(limits, right));
}

export function describeToken(row: TokenRow): Token {
  return create(TokenSchema, {
    id: row.id,
    name: row.name,
    scope: row.role
      ? { case: "user", value: toScopeMessage(getScope(row)) }
      : { case: "agentPool", value: { pool: row.pools?.[0], oneAgent: row.oneAgent } },
    createdAt: toTimestamp(row.createdAt),
    expiresAt: toTimestamp(row.expiresAt),
    revokedAt: toTimestamp(row.revokedAt),
    parentId: row.parentId ?? "",
    person: row.person?.name,
  });
}
