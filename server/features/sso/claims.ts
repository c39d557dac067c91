// What Muster takes from a provider's claims. Users can often edit their own, so none but the groups decides anything.
import { truncate } from "../../../model/text.js";

export type Claims = Record<string, unknown>;

const MAX_NAME_LENGTH = 40;
const MAX_EMAIL_LENGTH = 254;

/** Undefined if there is no such claim. Dots in its name lead into objects, unless a claim has that very name. */
export function readGroups(claims: Claims | undefined, name: string): string[] | undefined {
  const value = claims?.[name] ?? name.split(".").reduce<unknown>((inner, key) => Object(inner)[key], claims);
  if (value === undefined || value === null) return undefined;
  // Some providers give a single group as a plain string. PostgreSQL cannot store a NUL.
  const groups = [value].flat().filter((group): group is string => typeof group === "string" && !group.includes("\0"));
  return [...new Set(groups)].sort();
}

/** Suggests a name that is easy to type, and cannot be made to look like another's with letters of other scripts. */
export function suggestName(claims: Claims): string {
  const candidates = [claims.preferred_username, claims.nickname, claims.email, claims.name];
  return candidates.map((text) => (typeof text === "string" ? simplify(text) : "")).find(Boolean) ?? "user";
}

export function readEmail({ email }: Claims): string {
  return typeof email === "string" ? truncate(email, MAX_EMAIL_LENGTH).replace(/\p{Cc}/gu, "") : "";
}

function simplify(text: string): string {
  const [beforeDomain = ""] = text.split("@");
  const plain = beforeDomain.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return plain
    .replace(/[^a-z0-9._]+/g, "-")
    .slice(0, MAX_NAME_LENGTH)
    .replace(/^[._-]+|[._-]+$/g, "");
}
