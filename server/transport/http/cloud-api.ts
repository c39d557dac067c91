// Serves HCP Terraform's API to `cloud` blocks and `remote` backends. server/features/cloud has the routes' work.
import { Readable } from "node:stream";
import { create } from "@bufbuild/protobuf";
import { codeToHttpStatus } from "@connectrpc/connect/protocol-connect";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { type RefusalName, refusal, refusalOf } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import { getTokenKind } from "../../../model/tokens.js";
import { Engine } from "../../../proto/gen/muster/v1/job_pb.js";
import { TerraformService } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { JobCaller, User } from "../../base/access/callers.js";
import { authorize } from "../../base/access/permissions.js";
import { StreamThrottle } from "../../base/access/throttles.js";
import type { Context } from "../../core/state/context.js";
import { type Answer, API_PATH, type Call, type Program, type Route } from "../../features/cloud/protocol/call.js";
import { toErrorAnswer } from "../../features/cloud/protocol/documents.js";
import { openTicket } from "../../features/cloud/protocol/tickets.js";
import { CLOUD_ROUTES } from "../../features/cloud/routes.js";
import { toPlanId } from "../../features/cloud/runs/runs.js";
import type { Authenticator } from "../api/authenticator.js";
import { toConnectError } from "../api/interceptor.js";
import { readBody } from "../api/request-body.js";
import { validate } from "../api/validate.js";
import { BodyBudget } from "../api/wire/body-budget.js";
import { describeLoginService } from "./login.js";

type Request = FastifyRequest<{ Params: Record<string, string> }>;

const HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  // The engines choose which features to use by this version.
  "tfp-api-version": "2.6",
  "tfp-appname": "Muster",
};

// The engines replace the text of a 409 with their own guess at the cause.
const STATUSES: Partial<Record<RefusalName, number>> = { invalid: 422, already_exists: 422, wrong_state: 422 };

export async function addCloudApi(
  app: FastifyInstance,
  context: Context,
  authenticator: Authenticator,
  { basePath, shutdownSignal }: { basePath: string; shutdownSignal: AbortSignal },
): Promise<void> {
  const streams = new StreamThrottle();
  const budget = new BodyBudget();
  const openCalls = new Set<AbortController>();
  shutdownSignal.addEventListener("abort", () => {
    for (const call of openCalls) call.abort();
  });

  app.removeAllContentTypeParsers();
  // A body is read only once its caller has been checked, and as a stream.
  app.addContentTypeParser("*", (_request, _body, done) => done(null));
  app.addHook("onRequest", async (_request, reply) => {
    reply.headers(HEADERS);
  });
  app.setErrorHandler((thrown, _request, reply) => {
    const error = toConnectError(thrown, context.log);
    const refused = refusalOf(error);
    send(reply, toErrorAnswer((refused && STATUSES[refused]) ?? codeToHttpStatus(error.code), error.rawMessage));
  });

  const api = `${basePath}${API_PATH}/`;
  app.get("/.well-known/terraform.json", async () => ({
    "tfe.v2": api,
    "tfe.v2.1": api,
    "tfe.v2.2": api,
    "state.v2": api,
    "login.v1": describeLoginService(basePath),
  }));
  app.get(`${API_PATH}/ping`, (_request, reply) => reply.code(204).send());
  // The engines print links of this form.
  app.get("/app/:organization/:workspace/runs/:id", (request: Request, reply) =>
    reply.redirect(`${basePath}/plans/${encodeURIComponent(toPlanId(request.params.id))}`),
  );

  for (const route of CLOUD_ROUTES) {
    const handler = async (request: Request, reply: FastifyReply) => {
      const over = new AbortController();
      openCalls.add(over);
      over.signal.addEventListener("abort", () => openCalls.delete(over));
      reply.raw.once("close", () => over.abort());
      const { caller, claims } = await authenticate(context, authenticator, route, request);
      if (/%00/.test(request.url)) throw refusal("invalid", "the address must not contain a NUL character");
      if (over.signal.aborted) throw refusal("throttled", "the server is shutting down");
      const account = caller.kind === "user" ? caller.token.id : caller.jobId;
      over.signal.addEventListener("abort", streams.open(account));
      const lease = budget.lease(account, over.signal);
      const call: Call = {
        context,
        caller,
        claims,
        params: request.params,
        query: new URLSearchParams(request.url.replace(/^[^?]*/, "")),
        serverUrl: findServerUrl(context, request, basePath),
        program: identifyProgram(request),
        signal: over.signal,
        readBody: (maxBytes, refuse) => readBody(request, maxBytes, refuse),
        reserveMemory: lease.growTo,
        async validate(schema, init) {
          const message = create(schema, init);
          await validate(schema, message);
          return message;
        },
      };
      return send(reply, await route.handle(call).finally(lease.release));
    };
    app.route({ method: route.method, url: API_PATH + route.path, exposeHeadRoute: false, handler });
  }
  app.route({
    method: ["GET", "POST", "PUT", "PATCH", "DELETE"],
    url: `${API_PATH}/*`,
    exposeHeadRoute: false,
    handler({ method, params }: Request, reply) {
      const problem = `Muster does not have the endpoint ${method} ${quoted(`${API_PATH}/${params["*"]}`)}`;
      // The engines take a 404 to mean that an optional feature is missing, but do not show its text.
      return send(reply, toErrorAnswer(method === "GET" ? 404 : 405, `${problem}; see "The cloud API" in its manual`));
    },
  });
}

/** Checks the caller against the permissions of the route's RPC. A job may only read states, as `ReadState` allows. */
async function authenticate(
  context: Context,
  authenticator: Authenticator,
  { rpc, ticket, admitsJobs }: Route,
  { headers: { authorization }, ip, params }: Request,
): Promise<{ caller: User | JobCaller; claims?: unknown }> {
  if (ticket) {
    const { user, claims } = await openTicket(context, ticket, params["*"] ?? "");
    return { caller: authorize(user, rpc), claims };
  }
  const isJob = admitsJobs && getTokenKind(authorization?.replace(/^Bearer +/i, "") ?? "") === "job";
  const { caller } = await authenticator.authenticateCall(
    isJob ? TerraformService.method.readState : rpc,
    authorization,
    ip,
  );
  if (caller?.kind === "user" || (caller?.kind === "job" && isJob)) return { caller };
  throw refusal("forbidden", "this endpoint needs a user token");
}

/** Both engines send their version in this header. Only OpenTofu has a user agent of its own. */
function identifyProgram({ headers }: Request): Program | undefined {
  const version = /^\d{1,9}\.\d{1,9}\.\d{1,9}/.exec(String(headers["terraform-version"]))?.[0];
  if (!version) return undefined;
  return { engine: /\bOpenTofu\b/i.test(headers["user-agent"] ?? "") ? Engine.TOFU : Engine.TERRAFORM, version };
}

/** A proxy that ends TLS may not pass on the host that the client asked for, so the public URL is the better guide. */
function findServerUrl({ settings: { publicUrl } }: Context, request: Request, basePath: string): string {
  const { headers, protocol, host } = request;
  if (protocol === "http" && publicUrl?.startsWith("https:")) return publicUrl;
  // The engines use nothing but HTTPS.
  const isSecure = protocol === "https" || headers["x-forwarded-proto"] === "https" || identifyProgram(request);
  const origin = `${isSecure ? "https" : "http"}://${String(headers["x-forwarded-host"] ?? host).split(",")[0]}`;
  if (!URL.canParse(origin)) throw refusal("invalid", "the request names no valid host");
  return new URL(origin).origin + basePath;
}

function send(reply: FastifyReply, answer: Answer): FastifyReply {
  // The rest of the body is discarded, since a client may not read the answer until it has sent everything.
  reply.request.raw.resume();
  reply.code(answer.status ?? 200);
  // Fastify would add a charset to a text, which JSON:API forbids.
  if (answer.document) return reply.type("application/vnd.api+json").send(Buffer.from(JSON.stringify(answer.document)));
  if (!answer.file) return reply.send();
  const { type, size, content } = answer.file;
  reply.type(type).header("content-length", size);
  return reply.send(Readable.from(content, { objectMode: false }));
}
