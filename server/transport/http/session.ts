import { randomUUID } from "node:crypto";
import type { FastifyInstance } from "fastify";
import { refusal } from "../../../model/refusal.js";
import { deleteSessions } from "../../base/access/sign-in-store.js";
import { LoginThrottle } from "../../base/access/throttles.js";
import type { Context } from "../../core/state/context.js";
import { signIn } from "../../features/admin/sign-in.js";
import { finishSignIn, type ProviderAnswer, startSignIn } from "../../features/sso/sign-in.js";
import type { Authenticator } from "../api/authenticator.js";
import { answerErrorsInJson } from "./json-errors.js";
import { readSessionKey, type SessionCookie } from "./session-cookie.js";

type Proof = { token: string } | { code: string } | ProviderAnswer;

const BODY_BYTES = 16_384;
const NO_CONTENT = 204;

/** Serves the routes that sign a browser in and out. */
export async function addSession(
  app: FastifyInstance,
  context: Context,
  authenticator: Authenticator,
  cookie: SessionCookie,
) {
  const { db, log } = context;
  answerErrorsInJson(app, log);
  app.addHook("onRequest", async (request) => cookie.requireDashboard(request));
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "string", bodyLimit: BODY_BYTES }, (_request, body, done) =>
    done(null, body),
  );

  // Each try is a call to the provider, whose rate limit nobody may use up. So failures are counted here even in an outage.
  const providerThrottle = new LoginThrottle();
  async function askProvider(answer: ProviderAnswer, address: string): Promise<string> {
    const attempt = randomUUID();
    providerThrottle.check(address, attempt);
    return finishSignIn(context, answer).catch((error) => {
      providerThrottle.recordFailure(address, attempt);
      throw error;
    });
  }

  app.post<{ Body: string | undefined }>("/session", async (request, reply) => {
    const proof = parseProof(request.body ?? "");
    const key = readSessionKey(request);
    const session = await authenticator.logIn(Object.values(proof).join(), request.ip, async () => {
      const credential = "flow" in proof ? { personId: await askProvider(proof, request.ip) } : proof;
      return signIn(db, credential, key, cookie.readAll(request));
    });
    return reply.code(NO_CONTENT).header("set-cookie", cookie.buildHeader(request, session)).send();
  });
  app.post("/session/sso", () => startSignIn(context));
  app.delete("/session", async (request, reply) => {
    await deleteSessions(db, cookie.readAll(request));
    return reply.code(NO_CONTENT).header("set-cookie", cookie.buildHeader(request)).send();
  });
}

function parseProof(body: string): Proof {
  const { token, code, flow, query } = parseJson(body) ?? {};
  if (typeof flow === "string" && flow && typeof query === "string") return { flow, query };
  // A pasted token often has white space around it.
  if (typeof token === "string" && token.trim() && code === undefined) return { token: token.trim() };
  if (typeof code === "string" && code && token === undefined) return { code };
  throw refusal("invalid", 'signing in needs a token or a code; send {"token": "..."} or {"code": "..."}');
}

function parseJson(json: string): Record<string, unknown> | null {
  try {
    return JSON.parse(json);
  } catch {
    return null;
  }
}
