// A provider tells nobody when it disables someone or changes their groups. So the server keeps asking, with each
// person's refresh token.
import { type Cipher, loadCipher } from "../../base/secrets/cipher.js";
import type { PlatformContext } from "../../platform/context.js";
import type { OidcSettings } from "../../platform/settings.js";
import { readGroups } from "./claims.js";
import { confirmPerson, suspendPerson } from "./confirm.js";
import { ProviderFailure } from "./failures.js";
import type { Provider } from "./provider.js";
import { getRedirectUri } from "./sign-in.js";
import * as store from "./store.js";

export const CHECK_PASS_MS = 5000;
const CHECKS_PER_PASS = 10;
const IDLE_CHECK_MS = 5 * 60_000;
const BACKOFF_MS = 60_000;

export class ProviderChecks {
  #hasStarted = false;
  #outage: string | undefined;
  #slowUntil = 0;

  constructor(
    private readonly context: PlatformContext,
    private readonly oidc: OidcSettings,
  ) {}

  /** Returns whether to go on at once. Not so for a while after a failure, which may be the provider's rate limit. */
  async checkOnce(): Promise<boolean> {
    const { db, log, settings } = this.context;
    const { issuer } = this.oidc;
    if (!this.#hasStarted) {
      this.#hasStarted = true;
      log.info(`signing people in through ${issuer}, with the redirect URI ${getRedirectUri(settings)}`);
      // This makes a wrong setting show in the log at once.
      await this.#useProvider(async () => {});
    }
    if (!(await store.hasDueCheck(db, issuer))) return false;
    await store.deleteUnusedRefreshTokens(db);
    // The key comes first, so that a replica which lacks it leaves the checks to the others.
    const cipher = await loadCipher(this.context, db);
    const claimed = await store.claimDueChecks(db, issuer, CHECKS_PER_PASS, IDLE_CHECK_MS);
    if (claimed.length === 0) return false;
    await this.#useProvider(async (provider) => {
      await provider.fetchKeysAhead();
      const outcomes = await Promise.allSettled(claimed.map((due) => this.#check(provider, cipher, due)));
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    });
    return claimed.length === CHECKS_PER_PASS && performance.now() >= this.#slowUntil;
  }

  async #useProvider(work: (provider: Provider) => Promise<void>): Promise<void> {
    const { Provider } = await import("./provider.js");
    try {
      await work(await Provider.discover(this.oidc));
      this.#reportOutage(undefined);
    } catch (error) {
      if (!(error instanceof ProviderFailure)) throw error;
      this.#slowUntil = performance.now() + BACKOFF_MS;
      this.#reportOutage(error.message);
    }
  }

  /** An outage changes nothing: people keep their rights until their last confirmation runs out. */
  async #check(provider: Provider, cipher: Cipher, due: store.DueCheck): Promise<void> {
    const { db } = this.context;
    let current = due;
    try {
      const refreshToken = store.openRefreshToken(cipher, due);
      const tokens = await provider.refresh(refreshToken);
      // The old token may be spent now, so the new one is saved before anything else can fail.
      current = { ...due, sealed: store.sealRefreshToken(cipher, due.id, tokens.refreshToken ?? refreshToken) };
      await store.replaceRefreshToken(db, due, current.sealed);
      const { identity } = tokens;
      if (identity && identity.sub !== due.subject) throw new ProviderFailure("revoked", "it named another subject");
      const userInfo = await provider.fetchUserInfo(tokens, due.subject);
      const groups = readGroups(userInfo, this.oidc.groupsClaim) ?? readGroups(identity, this.oidc.groupsClaim);
      if (!groups && !identity && due.needsIdToken) return;
      await db.transaction(async (tx) => {
        const person = await store.lockCheckedPerson(tx, current);
        if (person) confirmPerson(tx, person, groups ?? []);
      });
    } catch (error) {
      if (!(error instanceof ProviderFailure) || error.kind === "outage") throw error;
      await db.transaction(async (tx) => {
        const person = await store.lockCheckedPerson(tx, current);
        if (!person) return;
        suspendPerson(tx, person, error.message);
        if (error.kind === "revoked") store.deleteRefreshToken(tx, person.id);
      });
    }
  }

  #reportOutage(cause: string | undefined): void {
    if (cause === this.#outage) return;
    this.#outage = cause;
    if (cause) this.context.log.warn(`cannot use the identity provider at ${this.oidc.issuer}: ${cause}`);
    else this.context.log.info("the identity provider works again");
  }
}
