import { once } from "node:events";
import { createServer } from "node:http";
import { decodeJwt, exportJWK, generateKeyPair, type JWTPayload, SignJWT } from "jose";
import Provider from "oidc-provider";
import type { OidcSettings } from "../../server/platform/settings.js";
import { CSRF, postSession } from "./browser-session.js";
import type { Lab } from "./lab.js";

export const PUBLIC_URL = "https://muster.example";
const CLIENT = { clientId: "muster", clientSecret: "a client's secret: 100% +odd" };

/** Changes an answer of the provider's on its way out. `context` is Koa's. */
type Tamper = (context) => unknown;

/** A real OpenID provider in this process, which signs in whoever the test names, and whose answers it can change. */
export class IdentityProvider {
  /** By subject, the claims of each account. Deleting one disables it. */
  readonly accounts = new Map<string, Record<string, unknown>>();
  readonly #server = createServer((request, response) => this.#handle(request, response));
  #handle;
  #key;
  /** The paths that it has been asked for. */
  requests: string[] = [];
  tamper: Tamper | undefined;
  issuer = "";

  /** `changes` go into the provider's configuration. */
  private constructor(private readonly changes: object) {}

  static async start(lab: Lab, changes = {}) {
    const provider = new IdentityProvider(changes);
    provider.issuer = `http://127.0.0.1:${await lab.port()}`;
    await provider.rotateKey();
    await provider.resume();
    lab.onClose(() => provider.stop());
    return provider;
  }

  get settings(): OidcSettings {
    return { issuer: this.issuer, ...CLIENT, groupsClaim: "groups" };
  }

  async stop() {
    this.#server.closeAllConnections();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  async resume() {
    await once(this.#server.listen(Number(new URL(this.issuer).port), "127.0.0.1"), "listening");
  }

  /** From now on it signs with a new key, and lists no other. What it has granted stays valid. */
  async rotateKey() {
    const { privateKey } = await generateKeyPair("ES256", { extractable: true });
    this.#key = { privateKey, kid: crypto.randomUUID() };
    const provider = new Provider(this.issuer, {
      clients: [
        {
          client_id: CLIENT.clientId,
          client_secret: CLIENT.clientSecret,
          redirect_uris: [`${PUBLIC_URL}/sso/callback`],
          grant_types: ["authorization_code", "refresh_token"],
          id_token_signed_response_alg: "ES256",
        },
      ],
      adapter: this.#createAdapter,
      jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: this.#key.kid }] },
      claims: { openid: ["sub"], profile: ["preferred_username"], email: ["email"], groups: ["groups"] },
      cookies: { keys: ["for tests"] },
      features: { devInteractions: { enabled: false } },
      pkce: { required: () => true },
      rotateRefreshToken: true,
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
      findAccount: (_context, sub) =>
        this.accounts.has(sub) ? { accountId: sub, claims: () => ({ sub, ...this.accounts.get(sub) }) } : undefined,
      ...this.changes,
    });
    provider.use(async (context, next) => {
      this.requests.push(context.path);
      if (context.path.startsWith("/interaction/")) return signInAndConsent(provider, context);
      await next();
      await this.tamper?.(context);
    });
    this.#handle = provider.callback();
  }

  /** Makes it give ID tokens with these claims changed. They are properly signed, unless the key is `foreign`. */
  forgeIdTokens(changes: JWTPayload, key: "own" | "foreign" = "own") {
    this.tamper = async ({ body }) => {
      if (!body?.id_token) return;
      const { privateKey } = key === "own" ? this.#key : await generateKeyPair("ES256");
      body.id_token = await new SignJWT({ ...decodeJwt(body.id_token), ...changes })
        .setProtectedHeader({ alg: "ES256", kid: this.#key.kid })
        .sign(privateKey);
    };
  }

  /** Does what a browser does between leaving the dashboard and coming back, and returns what it then has. */
  async authorize(serverUrl: string, subject: string) {
    const started = await fetch(`${serverUrl}/session/sso`, { method: "POST", headers: CSRF });
    const { url, flow, message } = await started.json();
    if (!started.ok) throw new Error(message);
    const cookies = new Map<string, string>();
    let next = new URL(url);
    while (next.origin === this.issuer) {
      const headers = { cookie: [...cookies.values()].join("; "), "x-subject": subject };
      const response = await fetch(next, { headers, redirect: "manual" });
      for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
      if (!response.headers.has("location")) throw new Error(`the provider refused: ${await response.text()}`);
      next = new URL(response.headers.get("location"), next);
    }
    return { flow, query: next.search };
  }

  async signIn(serverUrl: string, subject: string) {
    return finishSignIn(serverUrl, await this.authorize(serverUrl, subject));
  }

  readonly #stored = new Map<string, Record<string, unknown>>();

  /** The library's own store would not outlast a change of key, and drops old entries. */
  readonly #createAdapter = (model: string) => {
    const stored = this.#stored;
    return {
      upsert: async (id, payload) => void stored.set(`${model}:${id}`, payload),
      find: async (id) => stored.get(`${model}:${id}`),
      findByUid: async (uid) => [...stored.values()].find((payload) => payload.kind === model && payload.uid === uid),
      consume: async (id) => void Object.assign(stored.get(`${model}:${id}`), { consumed: true }),
      destroy: async (id) => void stored.delete(`${model}:${id}`),
      async revokeByGrantId(grantId) {
        for (const [key, payload] of stored) if (payload.grantId === grantId) stored.delete(key);
      },
    };
  };
}

/** Returns the browser's new session, or throws the server's refusal. */
export async function finishSignIn(serverUrl: string, answer: { flow: string; query: string }) {
  const response = await postSession(serverUrl, answer);
  if (!response.ok) throw new Error(`${response.status}: ${(await response.json()).message}`);
  const cookie = response.headers.getSetCookie()[0].split(";")[0];
  /** Calls a method of TokenService, in JSON. */
  async function call(method: string, request = {}) {
    const headers = { ...CSRF, cookie, "content-type": "application/json" };
    const init = { method: "POST", headers, body: JSON.stringify(request) };
    const reply = await fetch(`${serverUrl}/muster.v1.TokenService/${method}`, init);
    const body = await reply.json();
    if (!reply.ok) throw new Error(body.message);
    return body;
  }
  return { call, whoAmI: () => call("WhoAmI") };
}

async function signInAndConsent(provider, context) {
  const { params } = await provider.interactionDetails(context.req, context.res);
  const accountId = context.get("x-subject");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
}
