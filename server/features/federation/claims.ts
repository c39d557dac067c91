// Compares the claims of an OIDC token with a trust rule.
import { matchesPattern } from "../../../model/rights.js";
import { printable, truncate } from "../../../model/text.js";
import type { RuleRow } from "./store.js";

export type Claims = Record<string, unknown>;

const MAX_SHOWN_LENGTH = 300;

/** Issuers and audiences are URLs, which people write with and without a slash at the end. */
export function trimSlashes(url: string): string {
  let end = url.length;
  while (url[end - 1] === "/") end--;
  return url.slice(0, end);
}

/** Says which claim keeps the rule from accepting the token, if one does. The caller has compared the issuer. */
export function findMismatch(rule: Pick<RuleRow, "audience" | "subject" | "claims">, claims: Claims) {
  const audiences = readClaim(claims, "aud").map(trimSlashes);
  if (!audiences.includes(trimSlashes(rule.audience))) return describeMismatch(claims, "aud", rule.audience);
  return findIdentityMismatch(rule, claims);
}

/** Leaves out the audience, which a job chooses for itself. */
export function findIdentityMismatch(rule: Pick<RuleRow, "subject" | "claims">, claims: Claims): string | undefined {
  const patterns: [string, string][] = [["sub", rule.subject], ...Object.entries(rule.claims)];
  const unmet = patterns.find(
    ([name, pattern]) => !readClaim(claims, name).some((value) => matchesPattern(pattern, value)),
  );
  return unmet && describeMismatch(claims, ...unmet);
}

function describeMismatch(claims: Claims, name: string, wanted: string): string {
  return `${name} is ${showClaim(claims, name)}, and not "${wanted}"`;
}

/** Subjects are long, and differ at their ends, so this shows more of them than `quoted` would. */
export function showClaim(claims: Claims, name: string): string {
  const values = readClaim(claims, name);
  return values.length > 0 ? `"${printable(truncate(values.join(", "), MAX_SHOWN_LENGTH))}"` : "missing";
}

/** A name that starts with a slash is a path into nested claims, such as Kubernetes has. A list has several values. */
export function readClaim(claims: Claims, name: string): string[] {
  let value: unknown = claims;
  for (const key of name.startsWith("/") ? name.slice(1).split("/") : [name])
    value =
      typeof value === "object" && value !== null && Object.hasOwn(value, key) ? (value as Claims)[key] : undefined;
  return [value]
    .flat()
    .filter((each) => ["string", "number", "boolean"].includes(typeof each))
    .map(String);
}
