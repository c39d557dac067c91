import { createLocalJWKSet, decodeJwt, type JSONWebKeySet, type JWTVerifyGetKey, jwtVerify } from "jose";
import { getErrorMessage } from "../../../model/errors.js";
import { refusal } from "../../../model/refusal.js";
import type { Queries } from "../../platform/db/database.js";
import { type Claims, findIdentityMismatch, findMismatch, trimSlashes } from "./claims.js";
import { IssuerKeys, KeysUnavailableError } from "./issuer-keys.js";
import { type RuleRow, selectRulesOfIssuer } from "./store.js";

const CLOCK_TOLERANCE_S = 60;

export interface Verdict {
  accepting: RuleRow[];
  /** The rules that the same job could use, with this token or with one for another audience. */
  reachableIds: string[];
  /** Why each other rule of the issuer does not. They describe the rules, so they are only for admins. */
  reasons: string[];
  lacksKeys: boolean;
}

/** Refuses what is wrong with a token whatever the rules are, which anyone may be told. Nothing is verified yet. */
export function readClaims(token: string): Claims & { iss: string } {
  const { iss, ...claims } = decode(token);
  const { sub, exp } = claims;
  if (typeof iss !== "string" || typeof sub !== "string" || typeof exp !== "number" || iss.includes("\0"))
    throw refusal("bad_token", "the OIDC token must have the claims iss, sub and exp");
  if (exp + CLOCK_TOLERANCE_S <= Date.now() / 1000)
    throw refusal("bad_token", "the OIDC token has expired; get a new one from its issuer");
  return { ...claims, iss };
}

function decode(token: string): Claims {
  try {
    return decodeJwt(token);
  } catch {
    throw refusal("bad_token", "that is not an OIDC token, which has three parts with dots between them");
  }
}

/** Finds the rules that accept an OIDC token. Only an issuer that has a rule is ever asked for its keys. */
export class Verifier {
  readonly #issuers = new Map<string, IssuerKeys>();

  constructor(private readonly db: Queries) {}

  async judge(token: string, claims: Claims & { iss: string }, refetchesKeys: boolean): Promise<Verdict> {
    const issuer = trimSlashes(claims.iss);
    const rules = await selectRulesOfIssuer(this.db, issuer);
    // The signature comes first, so that neither the answer nor its timing tells a forger which claims would match.
    const failures = new Map<string | null, unknown>();
    for (const jwks of new Set(rules.map((rule) => rule.jwks))) {
      const keys = jwks ? createLocalJWKSet(JSON.parse(jwks) as JSONWebKeySet) : this.#discover(issuer, refetchesKeys);
      await jwtVerify(token, keys, { clockTolerance: CLOCK_TOLERANCE_S }).catch((error) => failures.set(jwks, error));
    }
    const outcomes = rules.map((rule) => ({
      rule,
      problem: failures.has(rule.jwks) ? explainFailure(failures.get(rule.jwks)) : findMismatch(rule, claims),
    }));
    return {
      accepting: outcomes.filter(({ problem }) => !problem).map(({ rule }) => rule),
      reachableIds: rules
        .filter((rule) => !failures.has(rule.jwks) && !findIdentityMismatch(rule, claims))
        .map(({ id }) => id),
      reasons: outcomes.flatMap(({ rule, problem }) => (problem ? `for rule ${rule.name}, ${problem}` : [])),
      lacksKeys: failures.get(null) instanceof KeysUnavailableError,
    };
  }

  #discover(issuer: string, refetchesKeys: boolean): JWTVerifyGetKey {
    const keys = this.#issuers.get(issuer) ?? new IssuerKeys(issuer);
    this.#issuers.set(issuer, keys);
    return keys.createFinder(refetchesKeys);
  }
}

function explainFailure(error: unknown): string {
  if (!(error instanceof KeysUnavailableError)) return `it does not verify: ${getErrorMessage(error)}`;
  return `the issuer's keys cannot be fetched (${error.message}); if that lasts, give them with: muster trust set --jwks`;
}
