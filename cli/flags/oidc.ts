// A job of another system, such as GitHub Actions, GitLab or Kubernetes, trades its OIDC token for one of the server's.
// Nothing is saved, since the next job on the same runner may be anyone's.
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { connect } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import type { Endpoint } from "../../client/connection/transport.js";
import { findEndpoint, readLogin } from "../../client/login.js";
import { getErrorMessage } from "../../model/errors.js";
import type { ExchangeTokenResponse } from "../../proto/gen/muster/v1/federation_service_pb.js";
import { fetchDocument } from "../../server/platform/network/fetch.js";
import { note, UsageError } from "../terminal/failure.js";
import { readText } from "./files.js";

type Server = Partial<Pick<Endpoint, "url" | "caCert">>;

/** The exchange needs no token, but a connection sends one. */
const NO_TOKEN = "none";
const GITHUB_TIMEOUT_MS = 30_000;
/** So a token outlasts two renewals that fail. */
const RENEWALS_PER_LIFETIME = 4;

/**
 * Returns a token that stays valid while this process runs. GitHub's variables may be there for another service, so they
 * count only if a server is named that has no saved login.
 */
export async function obtainRenewedToken(server: Server): Promise<string | undefined> {
  const { MUSTER_URL, MUSTER_OIDC_TOKEN, MUSTER_OIDC_TOKEN_FILE } = process.env;
  if (!MUSTER_OIDC_TOKEN && !MUSTER_OIDC_TOKEN_FILE) {
    const isNamed = Boolean(server.url ?? MUSTER_URL);
    if (!isNamed || readLogin()?.url === findEndpoint({ ...server, token: NO_TOKEN }).url) return undefined;
  }
  const { token, secret } = await exchangeOidcToken(server);
  const { createdAt, expiresAt } = requireField(token);
  const lifetimeMs = timestampMs(requireField(expiresAt)) - timestampMs(requireField(createdAt));
  const renew = () =>
    exchangeOidcToken(server, secret).catch((error) => note(`cannot renew the token: ${getErrorMessage(error)}`));
  setInterval(renew, lifetimeMs / RENEWALS_PER_LIFETIME).unref();
  return secret;
}

export async function exchangeOidcToken(server: Server, renew?: string): Promise<ExchangeTokenResponse> {
  const { federation, url, close } = connect({ ...server, token: NO_TOKEN });
  try {
    const oidcToken = await readOidcToken(url);
    return await federation.exchangeToken({ oidcToken, rule: process.env.MUSTER_TRUST_RULE, renew });
  } finally {
    close();
  }
}

/** It is read anew for each exchange, since Kubernetes replaces its file, and GitHub's tokens last only minutes. */
async function readOidcToken(serverUrl: string): Promise<string> {
  const { MUSTER_OIDC_TOKEN: text, MUSTER_OIDC_TOKEN_FILE: file, MUSTER_OIDC_AUDIENCE: audience } = process.env;
  if (text && file) throw new UsageError("set MUSTER_OIDC_TOKEN or MUSTER_OIDC_TOKEN_FILE, not both");
  if (text) return text;
  if (file) {
    const content = await readText(file);
    if (!content) throw new UsageError(`${file} is empty; check MUSTER_OIDC_TOKEN_FILE`);
    return content;
  }
  const { ACTIONS_ID_TOKEN_REQUEST_URL: url, ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = process.env;
  if (url && bearer) return requestFromGitHub(url, bearer, audience || serverUrl);
  const remedy =
    'set MUSTER_OIDC_TOKEN or MUSTER_OIDC_TOKEN_FILE, or in GitHub Actions the permission "id-token: write"';
  throw new UsageError(`there is no OIDC token; ${remedy}`);
}

async function requestFromGitHub(requestUrl: string, bearer: string, audience: string): Promise<string> {
  try {
    const url = new URL(requestUrl);
    url.searchParams.set("audience", audience);
    const headers = { authorization: `Bearer ${bearer}`, accept: "application/json", "user-agent": "Muster" };
    const signal = AbortSignal.timeout(GITHUB_TIMEOUT_MS);
    const response = await fetchDocument(url.href, { method: "GET", headers, signal });
    const { value } = (response.ok ? await response.json() : {}) as { value?: string };
    if (!value) throw new Error(`it answered ${response.status}, with no token`);
    return value;
  } catch (cause) {
    throw new Error(`cannot get an OIDC token from GitHub Actions: ${getErrorMessage(cause)}`, { cause });
  }
}
