import { createPublicKey, type JsonWebKey } from "node:crypto";
import { isClearText } from "../../../model/network.js";
import { refusal } from "../../../model/refusal.js";
import { printable, quoted } from "../../../model/text.js";
import type { TrustRule } from "../../../proto/gen/muster/v1/federation_service_pb.js";

type Conditions = Pick<TrustRule, "issuer" | "audience" | "subject" | "claims" | "jwks">;

/** How the subjects of well-known issuers start, and what must follow before a star may: the whole name of the owner. */
const SUBJECT_FORMS = [
  { prefix: "repo:", owner: /^[^/@]+[/@]/, example: "repo:OWNER/*" },
  { prefix: "project_path:", owner: /^[^/]+\//, example: "project_path:GROUP/*" },
  { prefix: "system:serviceaccount:", owner: /^[^:]+:/, example: "system:serviceaccount:NAMESPACE:*" },
];
/** In any other subject: a whole first value, as in "owner_id:123:" or "spiffe://acme/", or a whole first segment. */
const OTHER_OWNER = /^([^:]+:\/*[^:/@]+[:/@]|[^:/]+\/)/;

export function checkConditions({ issuer, audience, subject, claims, jwks }: Conditions): void {
  requireText(issuer, "an issuer", "issuer");
  requireText(audience, "an audience, so that tokens which are meant for other services do not work here", "audience");
  requireText(subject, "a subject, or anyone who uses the issuer could call", "subject");
  if (audience.includes("*"))
    throw refusal("invalid", "an audience must match exactly, so it takes no *", "rule.audience");
  checkSubject(subject);
  for (const [name, pattern] of Object.entries(claims))
    if (!name || !pattern) throw refusal("invalid", "a claim needs a name and a value", "rule.claims");
  if (jwks) checkKeys(jwks);
  else if (!isSecureUrl(issuer) || /[?#@]/.test(issuer)) {
    const expected = "an https:// URL, such as https://token.actions.githubusercontent.com";
    throw refusal("invalid", `the issuer ${quoted(issuer)} must be ${expected}, or come with --jwks`, "rule.issuer");
  }
}

/** Whoever can change keys on their way can make any token, so plain HTTP is good only on this machine. */
export function isSecureUrl(url: string): boolean {
  return /^https?:\/\//.test(url) && URL.canParse(url) && !isClearText(url);
}

export function checkKeys(jwks: string): void {
  const invalid = (problem: string) => refusal("invalid", problem, "jwks");
  const keys = parseKeys(jwks);
  if (!keys?.length)
    throw invalid('the keys must be a JSON Web Key Set with at least one key, as in {"keys": [{"kty": "RSA", ...}]}');
  for (const [index, key] of keys.entries()) {
    if (key?.d !== undefined || key?.k !== undefined)
      throw invalid(`key ${index + 1} of the set is a secret; give only the issuer's public keys`);
    try {
      createPublicKey({ key: key ?? {}, format: "jwk" });
    } catch {
      throw invalid(`key ${index + 1} of the set is not a whole RSA, EC or OKP public key`);
    }
  }
}

function parseKeys(jwks: string): (JsonWebKey | null)[] | undefined {
  try {
    const { keys } = JSON.parse(jwks) as { keys?: unknown };
    return Array.isArray(keys) ? keys : undefined;
  } catch {
    return undefined;
  }
}

function requireText(text: string, needed: string, field: string): void {
  if (!text.trim()) throw refusal("invalid", `a trust rule needs ${needed}`, `rule.${field}`);
  if (text !== printable(text.trim()))
    throw refusal("invalid", `the ${field} ${quoted(text)} has a stray space or control character`, `rule.${field}`);
}

/** Anyone can get a token from GitHub or GitLab, for any audience, so only the subject keeps strangers out. */
function checkSubject(subject: string): void {
  const [start = "", ...rest] = subject.split("*");
  if (rest.length === 0) return;
  const form = SUBJECT_FORMS.find(({ prefix }) => start.startsWith(prefix) || prefix.startsWith(start));
  const namesOwner = form ? form.owner.test(start.slice(form.prefix.length)) : OTHER_OWNER.test(start);
  if (namesOwner) return;
  const example = form && start ? `, as in "${form.example}"` : "";
  const problem = `the subject ${quoted(subject)} could match anyone's jobs`;
  throw refusal("invalid", `${problem}; name their owner in full before the first *${example}`, "rule.subject");
}
