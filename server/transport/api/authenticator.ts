import type { DescMethod } from "@bufbuild/protobuf";
import { type ContextValues, createContextKey, type HandlerContext } from "@connectrpc/connect";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { includesRight } from "../../../model/rights.js";
import { getTokenKind } from "../../../model/tokens.js";
import { AgentService } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { authenticate, type Caller } from "../../base/access/callers.js";
import { authorize, isPublic } from "../../base/access/permissions.js";
import { hashToken } from "../../base/access/store.js";
import { LoginThrottle } from "../../base/access/throttles.js";
import type { Context } from "../../core/state/context.js";
import { authenticateSession } from "../../features/admin/sign-in.js";
import type { Queries } from "../../platform/db/database.js";

/** A call whose caller has been identified and may use the method. */
export interface AuthenticatedCall {
  caller?: Caller;
  /** What limits are counted against: the person or the token, or the client's address if there is no token. */
  account: string;
  /** Rejects once the token or session is no longer valid, or has lost a right. */
  recheck(): Promise<unknown>;
}

// How long an agent's secret is cached. Without notifications, only expiry reveals an eviction on another replica.
const AGENT_CACHE_MS = { withNotifications: 30_000, withoutNotifications: 250 };
const RECHECK_MS = 2000;
// Every agent makes these calls, even while idle, and no job's start waits for them.
const ROUTINE_METHODS: DescMethod[] = [AgentService.method.heartbeat, AgentService.method.watch];

/** The outcome of authentication, which a Fastify hook stores for Connect's interceptors and handlers. */
export const AUTH_RESULT = createContextKey<AuthenticatedCall | Error>(new Error("the call was not authenticated"));

export function requireAuthenticated(values: ContextValues): AuthenticatedCall {
  const result = values.get(AUTH_RESULT);
  if (result instanceof Error) throw result;
  return result;
}

/** Decides from a request's headers alone who is calling, and whether they may call the method. */
export class Authenticator {
  readonly #logins = new LoginThrottle();

  readonly #cachedAgents = new Map<string, Promise<Caller>>();
  readonly #db: Queries;
  readonly #notifier: Context["notifier"];

  constructor({ db, notifier }: Pick<Context, "db" | "notifier">) {
    this.#db = db;
    this.#notifier = notifier;
    notifier.on("agents", () => this.#cachedAgents.clear());
  }

  /** `sessions` come from a browser's cookies, and count only if there is no Authorization header. */
  async authenticateCall(
    method: DescMethod,
    authorization: string | undefined,
    address: string,
    sessions: string[] = [],
  ): Promise<AuthenticatedCall> {
    if (isPublic(method)) return { account: address, recheck: async () => {} };
    const isBrowser = authorization === undefined && sessions.length > 0;
    const secret = isBrowser ? sessions.join() : /^Bearer +(\S.*)$/i.exec(authorization ?? "")?.[1];
    if (!secret) throw refusal("bad_token", 'this call needs a token; send "Authorization: Bearer TOKEN"');
    const hash = hashToken(secret).toString("base64");
    const urgency = ROUTINE_METHODS.includes(method) ? "routine" : "urgent";
    const identify = () =>
      isBrowser ? authenticateSession(this.#db, sessions) : authenticate(this.#db, secret, urgency);
    const isAgent = !isBrowser && getTokenKind(secret) === "agent";
    const caller = await this.#withThrottle(
      hash,
      address,
      isAgent ? () => this.#authenticateAgent(hash, identify) : identify,
    );
    const recheck = async () => requireNoLostRights(caller, authorize(await identify(), method));
    return {
      caller: authorize(caller, method),
      account: caller.kind === "user" ? (caller.token.personId ?? caller.token.id) : hash,
      recheck,
    };
  }

  /** Checks a secret that does not come in a header, under the same limit on guessing. */
  logIn<T>(secret: string, address: string, attempt: () => Promise<T>): Promise<T> {
    return this.#withThrottle(hashToken(secret).toString("base64"), address, attempt);
  }

  async #withThrottle<T>(hash: string, address: string, attempt: () => Promise<T>): Promise<T> {
    this.#logins.check(address, hash);
    const result = await attempt().catch((error) => {
      if (refusalOf(error)) this.#logins.recordFailure(address, hash);
      throw error;
    });
    this.#logins.recordSuccess(hash);
    return result;
  }

  /**
   * A busy agent calls hundreds of times a second, so its identity is cached until a notification or a timer clears it.
   */
  #authenticateAgent(account: string, check: () => Promise<Caller>): Promise<Caller> {
    const cached = this.#cachedAgents.get(account);
    if (cached) return cached;
    const checking = check();
    const forget = () => this.#cachedAgents.get(account) === checking && this.#cachedAgents.delete(account);
    this.#cachedAgents.set(account, checking);
    checking.catch(forget);
    setTimeout(
      forget,
      this.#notifier.isListening ? AGENT_CACHE_MS.withNotifications : AGENT_CACHE_MS.withoutNotifications,
    ).unref();
    return checking;
  }
}

/** A stream does not say which place it is about, so its client must ask again, and is judged afresh. */
function requireNoLostRights(before: Caller, now: Caller): void {
  if (before.kind !== "user" || now.kind !== "user" || !now.token.person) return;
  if (before.rights.every((right) => includesRight(now.rights, right))) return;
  throw refusal("throttled", `the rights of ${now.name} have changed; try again`);
}

/**
 * Ends a stream once its token or session is no longer valid. An agent's stream is not checked, as it ends with the
 * agent's session.
 */
export async function* whileAuthenticated<T>(auth: AuthenticatedCall, messages: AsyncIterable<T>): AsyncGenerator<T> {
  let checkedAt = performance.now();
  for await (const message of messages) {
    if (auth.caller?.kind !== "agent" && performance.now() - checkedAt > RECHECK_MS) {
      await auth.recheck();
      checkedAt = performance.now();
    }
    yield message;
  }
}

/** All that most handlers need to know of their call. */
export type Call = Pick<HandlerContext, "method" | "values">;

/** Returns the authenticated caller. The permissions table guarantees that it is of one of these kinds. */
export function getCaller<Kind extends Caller["kind"]>(call: Call, ...kinds: Kind[]): Extract<Caller, { kind: Kind }> {
  const caller = requireAuthenticated(call.values).caller;
  if (!kinds.some((kind) => kind === caller?.kind)) throw new Error(`${call.method.name} got the wrong kind of caller`);
  return caller as Extract<Caller, { kind: Kind }>;
}
