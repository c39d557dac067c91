// A sign-in through the identity provider. The browser's tab keeps a random secret while it is away, from which the state,
// the nonce and PKCE's verifier are derived. So starting one stores nothing, and any replica can finish it.
import { createHmac, randomBytes } from "node:crypto";
import { Code, ConnectError } from "@connectrpc/connect";
import { LIMITS } from "../../../model/limits.js";
import { SSO_CALLBACK_PAGE } from "../../../model/login.js";
import { refusal } from "../../../model/refusal.js";
import { auditServer } from "../../base/audit/audit.js";
import { loadCipher } from "../../base/secrets/cipher.js";
import type { PlatformContext } from "../../platform/context.js";
import type { Transaction } from "../../platform/db/database.js";
import type { OidcSettings, Settings } from "../../platform/settings.js";
import { type Claims, readEmail, readGroups, suggestName } from "./claims.js";
import { confirmPerson } from "./confirm.js";
import { ProviderFailure } from "./failures.js";
import type { Flow, Provider } from "./provider.js";
import * as store from "./store.js";

/** What a browser brings back from the provider. */
export interface ProviderAnswer {
  /** The secret that `startSignIn` gave it. */
  flow: string;
  /** The query of the address that the provider sent it to. */
  query: string;
}

export function getRedirectUri({ publicUrl }: Settings): string {
  return `${publicUrl}/${SSO_CALLBACK_PAGE}`;
}

/** Returns where the browser goes next, and the secret that it must keep until it is back. */
export async function startSignIn({ settings }: PlatformContext): Promise<{ url: string; flow: string }> {
  const flow = randomBytes(32).toString("base64url");
  const url = await askProvider(requireOidc(settings), (provider) =>
    provider.buildAuthorizationUrl(deriveFlow(settings, flow)),
  );
  return { url, flow };
}

/** Checks the provider's answer, stores the person whom it names, and returns their ID. */
export async function finishSignIn(context: PlatformContext, answer: ProviderAnswer): Promise<string> {
  const { db, log, settings } = context;
  const oidc = requireOidc(settings);
  const flow = deriveFlow(settings, answer.flow);
  // A provider that sees a code twice revokes what it gave for the first, so a repeat does not even reach it.
  if (await store.isNonceUsed(db, flow.nonce)) throw usedError();
  const { identity, refreshToken, userInfo } = await askProvider(oidc, async (provider) => {
    const tokens = await provider.redeemCode(flow, answer.query);
    const { identity, refreshToken } = tokens;
    if (!identity) throw new ProviderFailure("refused", "it gave no ID token");
    return { identity, refreshToken, userInfo: await provider.fetchUserInfo(tokens, identity.sub) };
  });
  const claims = { ...identity, ...userInfo };
  const [listed, signed] = [userInfo, identity].map((source) => readGroups(source, oidc.groupsClaim));
  const cipher = await loadCipher(context, db);

  // The lock keeps two newcomers from choosing one name.
  const person = await db.transaction(
    async (tx) => {
      if (!(await store.useNonce(tx, flow.nonce))) throw usedError();
      const person = await findOrCreatePerson(tx, { issuer: identity.iss, subject: identity.sub }, claims);
      if (person.disabledAt) throw refusal("forbidden", `you have been disabled here, as ${person.name}; ask an admin`);
      store.recordSignIn(tx, person.id, readEmail(claims));
      confirmPerson(tx, person, listed ?? signed ?? []);
      if (refreshToken) {
        const sealed = store.sealRefreshToken(cipher, person.id, refreshToken);
        store.saveRefreshToken(tx, { id: person.id, sealed, needsIdToken: !listed && !!signed }, oidc.issuer);
      } else store.deleteRefreshToken(tx, person.id);
      return person;
    },
    { lock: "single sign-on" },
  );
  if (!listed && !signed) log.info(`the identity provider gave no claim "${oidc.groupsClaim}" for ${person.name}`);
  if (!refreshToken) {
    const effect = `who must sign in again every ${LIMITS.confirmationHours} hours`;
    log.warn(`the identity provider gave no refresh token for ${person.name}, ${effect}; allow Muster offline access`);
  }
  return person.id;
}

/** A name that someone has is never given to another, whatever the provider calls them. */
async function findOrCreatePerson(tx: Transaction, identity: store.Identity, claims: Claims) {
  const known = await store.lockPersonByIdentity(tx, identity);
  if (known) return known;
  const wanted = suggestName(claims);
  const taken = new Set(await store.listTakenNames(tx, wanted));
  let name = wanted;
  for (let suffix = 2; taken.has(name); suffix++) name = `${wanted}-${suffix}`;
  auditServer(tx, { action: "person.create", subject: name, detail: `${identity.subject} of ${identity.issuer}` });
  return store.insertPerson(tx, identity, name);
}

async function askProvider<Result>(oidc: OidcSettings, ask: (provider: Provider) => Promise<Result>): Promise<Result> {
  const { Provider } = await import("./provider.js");
  try {
    return await ask(await Provider.discover(oidc));
  } catch (error) {
    if (!(error instanceof ProviderFailure)) throw error;
    if (error.kind !== "outage") throw refusal("bad_token", `single sign-on was refused: ${error.message}`);
    // This is no refusal, or an outage would count as guessing, and soon lock out the admin token too.
    const problem = `cannot use the identity provider at ${oidc.issuer}: ${error.message}`;
    throw new ConnectError(problem, Code.Unavailable);
  }
}

function deriveFlow(settings: Settings, secret: string): Flow {
  const derive = (purpose: string) => createHmac("sha256", secret).update(purpose).digest("base64url");
  return {
    redirectUri: getRedirectUri(settings),
    state: derive("state"),
    nonce: derive("nonce"),
    verifier: derive("verifier"),
  };
}

function requireOidc({ oidc }: Settings): OidcSettings {
  if (!oidc) throw refusal("wrong_state", "this server has no single sign-on; sign in with a token");
  return oidc;
}

function usedError(): Error {
  return refusal("bad_token", "this answer of the identity provider has been used already; sign in again");
}
