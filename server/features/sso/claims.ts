// What Muster takes from a provider's claims. Users can often edit their own, so none but the groups decides anything.

export type Claims = Record<string, unknown>;

const MAX_NAME_LENGTH = 40;
const ADDRESS = /^[a-z0-9][a-z0-9._+'-]{0,63}@[a-z0-9.-]{1,100}$/;

/** Undefined if there is no such claim. Dots in its name lead into objects, unless a claim has that very name. */
export function readGroups(claims: Claims | undefined, name: string): string[] | undefined {
  const value = claims?.[name] ?? name.split(".").reduce<unknown>((inner, key) => Object(inner)[key], claims);
  if (value === undefined || value === null) return undefined;
  // Some providers give a single group as a plain string. PostgreSQL cannot store a NUL.
  const groups = [value].flat().filter((group): group is string => typeof group === "string" && !group.includes("\0"));
  return [...new Set(groups)].sort();
}

/**
 * Suggests a name that is easy to type, and cannot be made to look like another's with letters of other scripts. An
 * address stays whole: where strangers can sign in too, only its domain tells a colleague from one of them.
 */
export function suggestName(claims: Claims): string {
  const { preferred_username: username, nickname, name } = claims;
  return (
    readAddress(username) || simplify(username) || readEmail(claims) || simplify(nickname) || simplify(name) || "user"
  );
}

/** Admins go by it, so one that the provider has not verified is left out. */
export function readEmail({ email, email_verified: isVerified }: Claims): string {
  return String(isVerified) === "false" ? "" : readAddress(email);
}

function readAddress(claim: unknown): string {
  const text = typeof claim === "string" ? claim.toLowerCase() : "";
  return ADDRESS.test(text) ? text : "";
}

function simplify(claim: unknown): string {
  if (typeof claim !== "string") return "";
  const plain = claim.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return plain
    .replace(/[^a-z0-9._]+/g, "-")
    .slice(0, MAX_NAME_LENGTH)
    .replace(/^[._-]+|[._-]+$/g, "");
}
