// How a program on a user's machine gets a token through the browser: OAuth's authorization code grant, with PKCE. The
// dashboard checks a request before it asks for consent, and the server checks it again.
import { quoted } from "./text.js";

export interface LoginClient {
  name: string;
  command: string;
  /** The lowest and highest port on which it may wait for its code. */
  ports: [number, number];
}

export interface LoginRequest {
  clientId: string;
  redirectUri: string;
  codeChallenge: string;
}

export const TERRAFORM_CLIENT_ID = "terraform-cli";
export const CLI_CLIENT_ID = "muster-cli";

/** Pages of the dashboard: where the identity provider sends a browser back, and where `muster login` sends its user. */
export const SSO_CALLBACK_PAGE = "sso/callback";
export const CODE_PAGE = "login/code";
export const DONE_PAGE = "login/done";

export const LOGIN_CLIENTS = {
  [TERRAFORM_CLIENT_ID]: { name: "Terraform or OpenTofu", command: "terraform login", ports: [10_000, 10_010] },
  [CLI_CLIENT_ID]: { name: "Muster's command line", command: "muster login", ports: [10_011, 10_020] },
} satisfies Record<string, LoginClient>;

// Any other port or path on loopback could be one that is forwarded to a job.
const REDIRECT_URI = /^http:\/\/(?:localhost|127\.0\.0\.1|\[::1\]):([1-9]\d*)\/login$/;
const SHA256_IN_BASE64URL = /^[\w-]{43}$/;

/** Returns the program that asks, or why its request cannot be granted. */
export function checkLoginRequest(request: LoginRequest): LoginClient | { problem: string } {
  const { clientId, redirectUri, codeChallenge } = request;
  const client = Object.entries(LOGIN_CLIENTS).find(([id]) => id === clientId)?.[1];
  if (!client) return { problem: `the client_id ${quoted(clientId)} is not a program that this server knows` };
  const [lowest, highest] = client.ports;
  const port = Number(REDIRECT_URI.exec(redirectUri)?.[1]);
  if (!(port >= lowest && port <= highest)) {
    const allowed = `http://localhost:PORT/login, with a port from ${lowest} to ${highest}`;
    return { problem: `the redirect_uri ${quoted(redirectUri)} is not ${allowed}` };
  }
  if (!SHA256_IN_BASE64URL.test(codeChallenge))
    return { problem: "the code_challenge is missing, or is not a SHA-256 digest in base64url" };
  return client;
}

/** Tells someone who has no rights why, and whom to ask. */
export function describeNoRights({ teams, admins }: { teams: string[]; admins: string[] }): string {
  const whom = admins.join(" or ") || "whoever runs this Muster server";
  return teams.length === 0
    ? `you are in no team; ask ${whom} to add you to one`
    : `your teams give this login no role; ask ${whom} for one`;
}
