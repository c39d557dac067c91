import type { ServerMetadata } from "openid-client";

const WANTED_SCOPES = ["openid", "profile", "email", "groups", "offline_access"];
const STANDARD_SCOPES = ["openid", "profile", "email"];

/** Chooses the parameters that make this provider give a person's name, their groups and a refresh token. */
export function chooseParameters(provider: ServerMetadata, givenScopes: string[] | undefined): Record<string, string> {
  const scopes = givenScopes ? [...new Set(["openid", ...givenScopes])] : chooseScopes(provider);
  const scope = scopes.join(" ");
  const { hostname } = new URL(provider.issuer);
  // Google has a parameter of its own for a refresh token.
  if (hostname === "accounts.google.com") return { scope, access_type: "offline", prompt: "consent" };
  // The standard grants offline access only with this prompt. Entra ID does not need it, and turns away those users who
  // may not consent for themselves.
  const needsPrompt = scopes.includes("offline_access") && !hostname.startsWith("login.microsoftonline.");
  return needsPrompt ? { scope, prompt: "consent" } : { scope };
}

export function isGitea({ jwks_uri }: ServerMetadata): boolean {
  return jwks_uri?.endsWith("/login/oauth/keys") ?? false;
}

/** Some providers give groups only for the scope `groups`, and others refuse any scope that they do not list. */
function chooseScopes(provider: ServerMetadata): string[] {
  const supported = provider.scopes_supported ?? STANDARD_SCOPES;
  const scopes = WANTED_SCOPES.filter((scope) => scope === "openid" || supported.includes(scope));
  // A token of Gitea's can do all that its user can, unless one of its scopes names less.
  return isGitea(provider) ? [...scopes, "read:user"] : scopes;
}
