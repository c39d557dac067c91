import type { DescMethod } from "@bufbuild/protobuf";
import { type ContextValues, createContextKey, type HandlerContext } from "@connectrpc/connect";
import { refusal, refusalOf } from "../../model/refusal.js";
import { kindOfToken } from "../../model/tokens.js";
import { authenticate, type Caller } from "../access/callers.js";
import { authorize, isPublic } from "../access/permissions.js";
import { hashOf } from "../access/store.js";
import { LoginThrottle } from "../access/throttles.js";
import type { Context } from "../context.js";
import type { Queries } from "../db/database.js";

/** A call that has been let in. */
export interface Admission {
  caller?: Caller;
  /** Whom limits are counted against: the token, or the address where there is none. */
  account: string;
  /** Fails once the token has stopped being good. */
  recheck(): Promise<unknown>;
}

const RECENT_MS = 250;

/** The gate's verdict on a call. */
export const ADMISSION = createContextKey<Admission | Error>(new Error("the call did not pass the gate"));

export function admissionOf(values: ContextValues): Admission {
  const verdict = values.get(ADMISSION);
  if (verdict instanceof Error) throw verdict;
  return verdict;
}

/** Decides who is calling and whether they may, from the headers alone. */
export class Gate {
  readonly #logins = new LoginThrottle();

  readonly #recentAgents = new Map<string, Promise<Caller>>();
  readonly #db: Queries;

  constructor({ db, hints }: Pick<Context, "db" | "hints">) {
    this.#db = db;
    hints.on("agents", () => this.#recentAgents.clear());
  }

  async admit(method: DescMethod, authorization: string | undefined, address: string): Promise<Admission> {
    if (isPublic(method)) return { account: address, recheck: async () => {} };
    const secret = /^Bearer +(\S.*)$/i.exec(authorization ?? "")?.[1];
    if (!secret) throw refusal("bad_token", 'this call needs a token; send "Authorization: Bearer TOKEN"');
    const account = hashOf(secret).toString("base64");
    this.#logins.check(address, account);
    const recheck = () => authenticate(this.#db, secret);
    const caller = await (kindOfToken(secret) === "agent" ? this.#recentAgent(account, recheck) : recheck()).catch(
      (error) => {
        if (refusalOf(error)) this.#logins.failed(address, account);
        throw error;
      },
    );
    this.#logins.succeeded(account);
    authorize(caller, method);
    return { caller, account, recheck };
  }

  /** A busy agent calls hundreds of times a second. A hint, or failing that the time, makes this look again. */
  #recentAgent(account: string, check: () => Promise<Caller>): Promise<Caller> {
    const recent = this.#recentAgents.get(account);
    if (recent) return recent;
    const checking = check();
    const forget = () => this.#recentAgents.get(account) === checking && this.#recentAgents.delete(account);
    this.#recentAgents.set(account, checking);
    checking.catch(forget);
    setTimeout(forget, RECENT_MS).unref();
    return checking;
  }
}

/** The caller that the gate let in, which the permissions table guarantees to be of one of these kinds. */
export function callerOf<Kind extends Caller["kind"]>(
  call: HandlerContext,
  ...kinds: Kind[]
): Extract<Caller, { kind: Kind }> {
  const caller = admissionOf(call.values).caller;
  if (!kinds.some((kind) => kind === caller?.kind)) throw new Error(`${call.method.name} got the wrong kind of caller`);
  return caller as Extract<Caller, { kind: Kind }>;
}
