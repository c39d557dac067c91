import { isClearText, isLoopback } from "../../model/network.js";
import type { OidcSettings } from "../../server/platform/settings.js";
import type { Setting } from "../flags/settings.js";
import { nonEmpty, parser } from "../flags/values.js";
import { UsageError } from "../terminal/failure.js";

export interface OidcFlags {
  oidcIssuer?: string;
  oidcClientId?: string;
  oidcClientSecret?: string;
  oidcClientSecretFile?: string;
  oidcGroupsClaim: string;
  oidcScopes?: string[];
}

/** A slash at its end is kept, since that is part of an issuer's name. */
const issuer = parser((text) => {
  const url = text.trim().replace(/\/\.well-known\/openid-configuration\/?$/, "");
  if (!/^https?:\/\/[^?#@]+$/i.test(url) || !URL.canParse(url) || isClearText(url))
    throw new Error("expected the identity provider's https URL, such as https://sso.example.com");
  return url;
});

const scopes = parser((text) => nonEmpty(text.trim()).split(/[\s,]+/));

export const OIDC_SETTINGS: Setting<unknown>[] = [
  { flags: "--oidc-issuer <url>", help: "the OpenID Connect provider through which people sign in", parse: issuer },
  { flags: "--oidc-client-id <id>", help: "this server's client ID there", parse: nonEmpty },
  { flags: "--oidc-client-secret <secret>", help: "that client's secret", parse: nonEmpty, secret: true },
  {
    flags: "--oidc-groups-claim <name>",
    help: "the claim that lists a person's groups",
    parse: nonEmpty,
    fallback: "groups",
  },
  {
    flags: "--oidc-scopes <scopes>",
    help: "the scopes to ask for; by default chosen from those that the provider lists",
    parse: scopes,
  },
];

export function toOidcSettings(
  flags: OidcFlags & { listen: { host: string }; publicUrl?: string },
): OidcSettings | undefined {
  const { oidcIssuer: issuer, oidcClientId: clientId, oidcClientSecret: clientSecret } = flags;
  if (!issuer && !clientId && !clientSecret) return undefined;
  if (!issuer || !clientId || !clientSecret)
    throw new UsageError("single sign-on needs all of --oidc-issuer, --oidc-client-id and --oidc-client-secret");
  if (!flags.publicUrl && !isLoopback(flags.listen.host))
    throw new UsageError("single sign-on needs --public-url, to which the identity provider sends people back");
  return { issuer, clientId, clientSecret, groupsClaim: flags.oidcGroupsClaim, scopes: flags.oidcScopes };
}
