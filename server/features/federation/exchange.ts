import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import { withPin } from "../../../model/tokens.js";
import type { ExchangeTokenRequest } from "../../../proto/gen/muster/v1/federation_service_pb.js";
import { requireValidToken, toUser } from "../../base/access/callers.js";
import { findTokenBySecret, insertToken, lockToken, type TokenRow } from "../../base/access/store.js";
import { MinuteCounter } from "../../base/access/throttles.js";
import { audit } from "../../base/audit/audit.js";
import type { Context } from "../../core/state/context.js";
import type { Transaction } from "../../platform/db/database.js";
import { type Claims, readClaim, showClaim } from "./claims.js";
import { buildToken } from "./rules.js";
import { extendToken, type RuleRow } from "./store.js";
import { readClaims, type Verdict, Verifier } from "./verifier.js";

/** These say which run it was, at GitHub, GitLab and Kubernetes. */
const AUDITED_CLAIMS = ["sub", "run_id", "actor", "job_id", "user_login", "/kubernetes.io/pod/name"];

/** Trades OIDC tokens for this server's own. Anyone may ask. */
export class TokenExchange {
  readonly #verifier: Verifier;
  readonly #refusalsByAddress = new MinuteCounter();
  readonly #exchangesByRule = new MinuteCounter();

  constructor(private readonly context: Pick<Context, "db" | "log" | "settings">) {
    this.#verifier = new Verifier(context.db);
  }

  async exchange(request: ExchangeTokenRequest, address: string): Promise<{ token: TokenRow; secret: string }> {
    const { db, settings } = this.context;
    const oidcToken = request.oidcToken.trim();
    const claims = readClaims(oidcToken);
    const { accepting, reachableIds } = await this.#verify(oidcToken, claims, address);
    const rule = chooseRule(accepting, request.rule);
    // A job that can act as several rules must not approve as one what it has planned as another.
    const creatorIds = [...rule.creatorIds, ...reachableIds.filter((id) => id !== rule.id)];
    if (this.#exchangesByRule.add(rule.id) > LIMITS.exchangesPerMinute) {
      const problem = `trust rule ${rule.name} has reached the limit of ${LIMITS.exchangesPerMinute} tokens a minute`;
      throw refusal("throttled", `${problem}; share one between commands, from: muster token exchange`);
    }
    return db.transaction(async (tx) => {
      await requireRunningRule(tx, rule);
      const wanted = { ...buildToken(rule), creatorIds, expiresInMs: rule.lifetimeMs };
      const { renew } = request;
      const token = renew ? await renewToken(tx, rule, renew) : await insertToken(tx, wanted);
      const action = renew ? "token.renew" : "token.exchange";
      audit(tx, toUser(token), { action, subject: token.id, pool: rule.pools, detail: describeRun(claims) });
      return { token, secret: renew || withPin(wanted.secret, settings.pin) };
    });
  }

  /**
   * Hosted runners share their addresses with strangers, so a good token works from any. An address that has had many
   * refusals can no longer make the server write to its log, or look for new keys.
   */
  async #verify(oidcToken: string, claims: Claims & { iss: string }, address: string): Promise<Verdict> {
    const limit = LIMITS.failedLoginsPerMinute;
    const refetchesKeys = this.#refusalsByAddress.get(address) < limit;
    const verdict = await this.#verifier.judge(oidcToken, claims, refetchesKeys);
    const { accepting, reasons, lacksKeys } = verdict;
    if (accepting.length > 0) return verdict;
    if (this.#refusalsByAddress.add(address) > limit) {
      const problem = `this address has reached the limit of ${limit} refused OIDC tokens a minute`;
      throw refusal("throttled", `${problem}; wait, and try again`);
    }
    const shown = ["iss", "aud", "sub"].map((name) => `${name} ${showClaim(claims, name)}`).join(", ");
    const why = reasons.join("; ") || "no trust rule has that issuer";
    this.context.log.warn(`refused an OIDC token from ${address}, with ${shown}: ${why}`);
    if (lacksKeys)
      throw refusal("throttled", "the server cannot get the issuer's keys just now; its log has the cause");
    const remedy = `an admin can compare that with "muster trust list", and finds the cause in the server's log`;
    throw refusal("bad_token", `no trust rule accepts this OIDC token, which has ${shown}; ${remedy}`);
  }
}

/** The caller has proved that it may use each of these rules, so it may know their names. */
function chooseRule(rules: RuleRow[], wanted: string): RuleRow {
  const [rule, another] = wanted ? rules.filter(({ name }) => name === wanted) : rules;
  if (rule && !another) return rule;
  const names = rules.map(({ name }) => name).join(", ");
  if (wanted)
    throw refusal("bad_token", `trust rule ${quoted(wanted)} is not among those that accept this OIDC token: ${names}`);
  throw refusal("wrong_state", `several trust rules accept this OIDC token: ${names}; name one in MUSTER_TRUST_RULE`);
}

/** Stopping or deleting the rule then waits for the transaction, and revokes what that has made. */
async function requireRunningRule(tx: Transaction, { id, name }: RuleRow): Promise<void> {
  const own = await lockToken(tx, id, "share");
  if (own && !own.revokedAt) return;
  const problem = `trust rule ${name} has stopped, since someone who set it up has been disabled`;
  throw refusal("bad_token", `${problem}; an admin can run: muster trust resume ${name}`);
}

async function renewToken(tx: Transaction, rule: RuleRow, secret: string): Promise<TokenRow> {
  const token = await findTokenBySecret(tx, secret);
  if (token?.origin !== "trust-rule" || token.trustRuleId !== rule.id)
    throw refusal("bad_token", `the token to renew is not one that trust rule ${rule.name} has given`);
  requireValidToken(token);
  return extendToken(tx, token.id, rule.lifetimeMs);
}

function describeRun(claims: Claims): string {
  const present = AUDITED_CLAIMS.filter((name) => readClaim(claims, name).length > 0);
  return present.map((name) => `${name.replace("/kubernetes.io/", "")} ${showClaim(claims, name)}`).join(", ");
}
