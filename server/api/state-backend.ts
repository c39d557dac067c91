import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { codeToHttpStatus } from "@connectrpc/connect/protocol-connect";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { codeOf } from "../../model/errors.js";
import { LIMITS } from "../../model/limits.js";
import { type RefusalName, refusal, refusalOf } from "../../model/refusal.js";
import { TerraformService } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Caller, User } from "../access/callers.js";
import type { Context } from "../context.js";
import { lockState, postState, pullState, unlockState } from "../terraform/backend.js";
import { tooLarge } from "../terraform/states.js";
import type { Gate } from "./gate.js";
import { translate } from "./interceptor.js";

type Request = FastifyRequest<{
  Params: { workspace: string };
  Querystring: { ID?: string };
  Body: Buffer | undefined;
}>;

const URL = "/terraform/state/:workspace";
const [NO_CONTENT, LOCKED] = [204, 423];
// To the engine, 404 means an empty state, and a mistyped workspace must not be planned against as one.
const STATUSES: Partial<Record<RefusalName, number>> = { not_found: 403, wrong_state: 409 };

/** Terraform's `http` backend protocol. Whoever may call ReadState may GET, and the users who may call SaveState the rest. */
export async function addStateBackend(app: FastifyInstance, context: Context, gate: Gate): Promise<void> {
  const callers = new WeakMap<FastifyRequest, Caller | undefined>();
  const userOf = (request: Request): User => {
    const caller = callers.get(request);
    if (caller?.kind !== "user") throw refusal("forbidden", "a job may only read through this backend");
    return caller;
  };

  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer", bodyLimit: LIMITS.stateBytes }, (_request, body, done) =>
    done(null, body),
  );
  app.addHook("onRequest", async (request: Request, reply) => {
    reply.header("cache-control", "no-store");
    const { readState, saveState } = TerraformService.method;
    const isRead = request.method === "GET";
    callers.set(request, (await gate.admit(isRead ? readState : saveState, asBearer(request), request.ip)).caller);
    if (!isRead) userOf(request);
  });
  app.setErrorHandler((thrown, _request, reply) => {
    const error = translate(codeOf(thrown) === "FST_ERR_CTP_BODY_TOO_LARGE" ? tooLarge() : thrown, context.log);
    const refused = refusalOf(error);
    reply
      .code((refused && STATUSES[refused]) ?? codeToHttpStatus(error.code))
      .type("text/plain")
      .send(`${error.rawMessage}\n`);
  });

  app.get(URL, { exposeHeadRoute: false }, async (request: Request, reply) => {
    const caller = callers.get(request);
    const state = await pullState(context, caller?.kind === "job" ? caller : userOf(request), request.params.workspace);
    if (!state) return reply.code(NO_CONTENT).send();
    return reply.type("application/json").header("content-length", state.size).send(Readable.from(state.content));
  });
  app.post(URL, async (request: Request) => {
    const { body = Buffer.alloc(0), headers, params, query } = request;
    const md5 = headers["content-md5"];
    if (md5 && md5 !== createHash("md5").update(body).digest("base64"))
      throw refusal("invalid", "the state does not match its Content-MD5");
    await postState(context, userOf(request), params.workspace, body, query.ID);
    return "";
  });
  for (const [method, change] of [
    ["LOCK", lockState],
    ["UNLOCK", unlockState],
  ] as const) {
    const handler = async (request: Request, reply: FastifyReply) => {
      const holder = await change(context, userOf(request), request.params.workspace, request.body?.toString() ?? "");
      return holder ? reply.code(LOCKED).type("application/json").send(holder) : "";
    };
    app.route({ method, url: URL, handler });
  }
}

/** The backend sends the token as the password, under any user name. */
function asBearer({ headers: { authorization } }: FastifyRequest): string | undefined {
  const basic = /^Basic +(\S+)$/i.exec(authorization ?? "")?.[1];
  return basic
    ? `Bearer ${Buffer.from(basic, "base64")
        .toString()
        .replace(/^[^:]*:/, "")}`
    : authorization;
}
