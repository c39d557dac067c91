// The server's side of OpenID Connect. Only this file loads the library, and only a server with an issuer loads it.
import * as oidc from "openid-client";
import { getErrorCode, getErrorMessage } from "../../../model/errors.js";
import { type FetchOptions, fetchDocument } from "../../platform/network/fetch.js";
import type { OidcSettings } from "../../platform/settings.js";
import type { Claims } from "./claims.js";
import { type FailureKind, ProviderFailure } from "./failures.js";
import { chooseParameters, isGitea } from "./request.js";

/** What ties the provider's answer to the browser that asked for it. */
export interface Flow {
  redirectUri: string;
  state: string;
  nonce: string;
  verifier: string;
}

export interface ProviderTokens {
  accessToken: string;
  refreshToken: string | undefined;
  /** The claims of the ID token, once it has passed every check. A refresh may come without one. */
  identity: oidc.IDToken | undefined;
}

const TIMEOUT_SECONDS = 10;
const NOT_ABOUT_THE_PERSON = ["invalid_client", "server_error", "temporarily_unavailable", "slow_down"];

// Anyone can start a sign-in, so the provider's answer is shared for a moment, also when it is a failure.
const DISCOVERY_CACHE_MS = 5000;
const discoveries = new WeakMap<OidcSettings, { startedAt: number; metadata: Promise<oidc.ServerMetadata> }>();

/** The library would keep to outdated signing keys for a minute, so make one of these for each use. */
export class Provider {
  readonly #configuration: oidc.Configuration;
  #keys: Response | undefined;

  private constructor(
    private readonly settings: OidcSettings,
    private readonly metadata: oidc.ServerMetadata,
  ) {
    const authenticate = createClientAuthentication(settings.clientSecret);
    const configuration = new oidc.Configuration(metadata, settings.clientId, undefined, authenticate);
    configuration.timeout = TIMEOUT_SECONDS;
    configuration[oidc.customFetch] = async (url, options) =>
      url === this.#keysUrl && this.#keys ? this.#keys.clone() : fetchFromProvider(url, options);
    // By default the library trusts the connection, and does not check an ID token's signature.
    for (const extend of [oidc.enableNonRepudiationChecks, ...listTransportRules(settings)]) extend(configuration);
    this.#configuration = configuration;
  }

  static async discover(settings: OidcSettings): Promise<Provider> {
    let discovery = discoveries.get(settings);
    if (!discovery || performance.now() - discovery.startedAt > DISCOVERY_CACHE_MS) {
      discovery = { startedAt: performance.now(), metadata: fetchMetadata(settings) };
      discoveries.set(settings, discovery);
    }
    return new Provider(settings, await discovery.metadata);
  }

  /** The library fetches them only once a refresh token has been spent, and a failure then would lose its successor. */
  async fetchKeysAhead(): Promise<void> {
    const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
    const keys = await fetchFromProvider(this.#keysUrl, {
      method: "GET",
      headers: { accept: "application/json" },
      signal,
    });
    const document = await keys
      .clone()
      .json()
      .catch(() => undefined);
    if (!keys.ok || !Object(document).keys)
      throw new ProviderFailure("outage", `${this.#keysUrl} gave no signing keys`);
    this.#keys = keys;
  }

  get #keysUrl(): string {
    return new URL(this.metadata.jwks_uri ?? this.metadata.issuer).href;
  }

  async buildAuthorizationUrl({ redirectUri, state, nonce, verifier }: Flow): Promise<string> {
    return oidc.buildAuthorizationUrl(this.#configuration, {
      ...chooseParameters(this.metadata, this.settings.scopes),
      redirect_uri: redirectUri,
      state,
      nonce,
      code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
    }).href;
  }

  /** `answer` is the query with which the provider sent the browser back. */
  async redeemCode({ redirectUri, state, nonce, verifier }: Flow, answer: string): Promise<ProviderTokens> {
    const url = new URL(`${redirectUri}?${new URLSearchParams(answer)}`);
    const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier };
    return toTokens(await oidc.authorizationCodeGrant(this.#configuration, url, checks).catch(rethrow));
  }

  async refresh(refreshToken: string): Promise<ProviderTokens> {
    return toTokens(await oidc.refreshTokenGrant(this.#configuration, refreshToken).catch(rethrow));
  }

  /** Some providers have the groups only here. And Gitea goes on refreshing a disabled user's token, but refuses this. */
  async fetchUserInfo({ accessToken }: ProviderTokens, subject: string): Promise<Claims | undefined> {
    if (!this.metadata.userinfo_endpoint) return undefined;
    return oidc.fetchUserInfo(this.#configuration, accessToken, subject).catch((error) => {
      if (findInnermost(error) instanceof ProviderFailure) rethrow(error);
      const response = findResponse(error);
      const kind = !response || this.#refusesAccount(response) ? "refused" : "outage";
      throw new ProviderFailure(kind, `it does not describe the account: ${describe(error)}`);
    });
  }

  /** Any other page comes from something in front of the provider, such as a firewall. Only Gitea refuses with one. */
  #refusesAccount({ status, headers }: Response): boolean {
    if (status === 401 || (status === 200 && isGitea(this.metadata))) return true;
    return status === 403 && (headers.get("content-type")?.includes("json") ?? false);
  }
}

async function fetchMetadata(settings: OidcSettings): Promise<oidc.ServerMetadata> {
  const options = {
    execute: listTransportRules(settings),
    timeout: TIMEOUT_SECONDS,
    [oidc.customFetch]: fetchFromProvider,
  };
  try {
    const discovered = await oidc.discovery(new URL(settings.issuer), settings.clientId, undefined, undefined, options);
    return discovered.serverMetadata();
  } catch (error) {
    const named = error instanceof oidc.ClientError && Object(error.cause).body?.issuer;
    throw new ProviderFailure(
      "outage",
      named ? `it calls itself ${named}, so give that as --oidc-issuer` : describe(error),
    );
  }
}

/** The command line allows plain HTTP only on loopback. */
function listTransportRules({ issuer }: OidcSettings): ((configuration: oidc.Configuration) => void)[] {
  return new URL(issuer).protocol === "http:" ? [oidc.allowInsecureRequests] : [];
}

/** Providers disagree on how a secret is escaped in a header, so it goes in the form unless they rule that out. */
function createClientAuthentication(secret: string): oidc.ClientAuth {
  return (provider, ...request) => {
    const takesForm = provider.token_endpoint_auth_methods_supported?.includes("client_secret_post") ?? true;
    return (takesForm ? oidc.ClientSecretPost : oidc.ClientSecretBasic)(secret)(provider, ...request);
  };
}

/** Whatever shows that the provider is down is an outage, whichever of its endpoints it comes from. */
async function fetchFromProvider(url: string, options: FetchOptions): Promise<Response> {
  const response = await fetchDocument(url, options).catch((error) => {
    const timedOut = options.signal?.aborted;
    throw new ProviderFailure("outage", timedOut ? `no answer within ${TIMEOUT_SECONDS}s` : getErrorMessage(error));
  });
  if (response.status < 500 && response.status !== 429) return response;
  throw new ProviderFailure("outage", `${new URL(url).pathname} answered ${response.status}`);
}

function toTokens(response: oidc.TokenEndpointResponse & oidc.TokenEndpointResponseHelpers): ProviderTokens {
  return { accessToken: response.access_token, refreshToken: response.refresh_token, identity: response.claims() };
}

function rethrow(error: unknown): never {
  throw new ProviderFailure(classify(error), describe(error));
}

function classify(error: unknown): FailureKind {
  if (findInnermost(error) instanceof ProviderFailure || isClientRefused(error)) return "outage";
  if (error instanceof oidc.ResponseBodyError) {
    if (error.error === "invalid_grant") return "revoked";
    return NOT_ABOUT_THE_PERSON.includes(error.error) ? "outage" : "refused";
  }
  // An answer that is not OAuth's at all comes from something in front of the provider.
  return findResponse(error) ? "outage" : "refused";
}

function isClientRefused(error: unknown): boolean {
  if (error instanceof oidc.WWWAuthenticateChallengeError) return true;
  return error instanceof oidc.ResponseBodyError && (error.status === 401 || error.error === "invalid_client");
}

function describe(error: unknown): string {
  if (error instanceof oidc.WWWAuthenticateChallengeError) {
    const { error: name, error_description: detail } = error.cause[0]?.parameters ?? {};
    return detail ?? name ?? `it answered ${error.status}`;
  }
  if (error instanceof oidc.ResponseBodyError || error instanceof oidc.AuthorizationResponseError) {
    const said = error.error_description ? `${error.error} (${error.error_description})` : error.error;
    return isClientRefused(error) ? `${said}; check --oidc-client-id and --oidc-client-secret` : said;
  }
  const response = findResponse(error);
  if (response) return `it answered ${response.status}, and not with the JSON that was expected`;
  // A parser's message may quote a token.
  if (getErrorCode(error) === "OAUTH_PARSE_ERROR") return "its answer cannot be parsed";
  return getErrorMessage(findInnermost(error));
}

function findResponse(error: unknown): Response | undefined {
  const { cause } = Object(findInnermost(error));
  return cause instanceof Response ? cause : undefined;
}

/** The library wraps the error that names the cause in ones that do not. */
function findInnermost(error: unknown): unknown {
  return error instanceof Error && error.cause instanceof Error ? findInnermost(error.cause) : error;
}
