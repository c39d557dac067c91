import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from "jose";
import { getErrorMessage } from "../../../model/errors.js";
import { quoted } from "../../../model/text.js";
import { VERSION } from "../../../model/version.js";
import { pause } from "../../../model/waiting.js";
import { fetchDocument } from "../../platform/network/fetch.js";
import { isSecureUrl } from "./check-rule.js";
import { trimSlashes } from "./claims.js";

/** A key that its issuer has withdrawn works for this much longer. */
const MAX_AGE_MS = 5 * 60_000;
const FETCH_GAP_MS = 2000;
const TIMEOUT_MS = 5000;

export class KeysUnavailableError extends Error {}

/**
 * The keys that an issuer's discovery document names. Anyone can send a token with an unknown key, so fetches are
 * spaced out. Such a token waits for the next, so the first with a newly rotated key works too. The remote key set of
 * `jose` would refuse it meanwhile, and does not space out fetches that fail.
 */
export class IssuerKeys {
  #keys: JWTVerifyGetKey | undefined;
  #fetchedAt = Number.NEGATIVE_INFINITY;
  #triedAt = Number.NEGATIVE_INFINITY;
  #fetching: Promise<JWTVerifyGetKey> | undefined;

  constructor(
    private readonly issuer: string,
    private readonly now = () => performance.now(),
  ) {}

  createFinder(refetchesUnknown: boolean): JWTVerifyGetKey {
    return async (header, token) => {
      try {
        if (this.#keys && this.now() - this.#fetchedAt < MAX_AGE_MS) return await this.#keys(header, token);
      } catch (error) {
        if (!refetchesUnknown || !(error instanceof errors.JWKSNoMatchingKey)) throw error;
      }
      this.#fetching ??= this.#fetchInTurn();
      return (await this.#fetching)(header, token);
    };
  }

  async #fetchInTurn(): Promise<JWTVerifyGetKey> {
    await pause(Math.max(0, this.#triedAt + FETCH_GAP_MS - this.now()));
    try {
      this.#keys = createLocalJWKSet(await fetchKeys(this.issuer));
      this.#fetchedAt = this.now();
      return this.#keys;
    } catch (cause) {
      throw new KeysUnavailableError(getErrorMessage(cause), { cause });
    } finally {
      this.#triedAt = this.now();
      this.#fetching = undefined;
    }
  }
}

export function findIssuerProblem(issuer: string): Promise<string | undefined> {
  return fetchKeys(trimSlashes(issuer)).then(() => undefined, getErrorMessage);
}

async function fetchKeys(issuer: string): Promise<JSONWebKeySet> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const discovery = await fetchJson<{ issuer?: unknown; jwks_uri?: unknown } | null>(
    `${issuer}/.well-known/openid-configuration`,
    signal,
  );
  const [named, url] = [String(discovery?.issuer), String(discovery?.jwks_uri)];
  if (trimSlashes(named) !== issuer) throw new Error(`its discovery document is that of ${quoted(named)}`);
  const isDowngrade = issuer.startsWith("https:") && !url.startsWith("https:");
  if (!isSecureUrl(url) || isDowngrade) throw new Error(`its jwks_uri ${quoted(url)} is not an https:// URL`);
  return fetchJson(url, signal);
}

async function fetchJson<Document>(url: string, signal: AbortSignal): Promise<Document> {
  const headers = { accept: "application/json, application/jwk-set+json", "user-agent": `Muster/${VERSION}` };
  try {
    const response = await fetchDocument(url, { method: "GET", headers, signal });
    if (response.status !== 200) throw new Error(`it answered ${response.status}`);
    return (await response.json()) as Document;
  } catch (cause) {
    throw new Error(`${url}: ${signal.aborted ? "it did not answer in time" : getErrorMessage(cause)}`, { cause });
  }
}
