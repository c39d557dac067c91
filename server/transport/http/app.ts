import { createContextValues } from "@connectrpc/connect";
import { fastifyConnectPlugin } from "@connectrpc/connect-fastify";
import { type FastifyInstance, type FastifyRequest, fastify } from "fastify";
import { refusal } from "../../../model/refusal.js";
import { formatSize, KiB } from "../../../model/units.js";
import { type Certificate, computePin } from "../../base/certificate/certificate.js";
import { AUTH_RESULT, type AuthenticatedCall, Authenticator } from "../api/authenticator.js";
import type { ServerContext } from "../api/context.js";
import { addDiscovery } from "../api/identity.js";
import { createCallInterceptor, toConnectError } from "../api/interceptor.js";
import { addMetrics, countCalls } from "../api/metrics.js";
import { addServices, type BudgetChooser, createBudgetChooser, getMaxRequestBytes, SERVICES } from "../api/routes.js";
import { addStateBackend } from "../api/state-backend.js";
import { STEP_BYTES } from "../api/wire/bounds.js";
import { JSON_OPTIONS } from "../api/wire/encode.js";
import { swapMessages } from "../api/wire/handler.js";
import { addCloudApi } from "./cloud-api.js";
import { addDashboard } from "./dashboard.js";
import { withDirectCalls } from "./direct-calls.js";
import { addDownloads } from "./downloads.js";
import { createFanOutSignal } from "./fan-out-signal.js";
import type { Listener } from "./listener.js";
import { addLogin } from "./login.js";
import { addRepoEvents } from "./repo-events.js";
import { addSession } from "./session.js";
import { SessionCookie } from "./session-cookie.js";
import { addTunnels } from "./tunnels.js";

export interface AppOptions {
  certificate: Certificate | undefined;
  /** Empty, or a path with a slash in front and none behind. */
  basePath: string;
  /** Where the built dashboard is, if not in this package. */
  dashboardDir?: string;
  /** Returns why the server is not ready, or undefined if it is. */
  explainNotReady(): string | undefined;
  /** Ends the open streams. */
  shutdownSignal: AbortSignal;
}

/** Adds every route, and then lets the listener answer. */
export async function serveApp(listener: Listener, context: ServerContext, options: AppOptions): Promise<void> {
  const { basePath } = options;
  const app = fastify({
    serverFactory: () => listener.server,
    // Fastify reads a body whole even for a path that does not exist. RPCs and states have their own limits.
    bodyLimit: 16 * KiB,
    // Paths work with and without the prefix, so it does not matter whether a proxy strips it.
    rewriteUrl: ({ url = "/" }) => stripPrefix(url, basePath),
  });

  addDashboard(app, basePath, options.dashboardDir);
  app.get("/healthz", async () => "ok\n");
  app.get("/readyz", async (_request, reply) => {
    const problem = options.explainNotReady();
    return reply.code(problem ? 503 : 200).send(`${problem ?? "ok"}\n`);
  });
  const authenticator = new Authenticator(context);
  const cookie = new SessionCookie(context.settings, basePath, options.certificate !== undefined);
  const chooseBudget = createBudgetChooser();
  await app.register((scope) => addApi(scope, context, authenticator, cookie, chooseBudget, options.shutdownSignal));
  await app.register((scope) => addSession(scope, context, authenticator, cookie));
  await app.register((scope) => addLogin(scope, context, authenticator));
  await app.register((scope) => addDownloads(scope, context, authenticator, cookie));
  for (const method of ["LOCK", "UNLOCK"]) app.addHttpMethod(method, { hasBody: true });
  await app.register((scope) => addStateBackend(scope, context, authenticator));
  await app.register((scope) => addCloudApi(scope, context, authenticator, options));
  await app.register((scope) => addRepoEvents(scope, context));
  await app.register((scope) => addDiscovery(scope, context));
  await app.register((scope) => addMetrics(scope, context, authenticator));
  const ownPin = options.certificate && computePin(options.certificate);
  addTunnels(app, listener, context, { basePath, ownPin, shutdownSignal: options.shutdownSignal });
  await app.ready();
  listener.serve(withDirectCalls(context, authenticator, chooseBudget, options, app.routing));
}

async function addApi(
  app: FastifyInstance,
  context: ServerContext,
  authenticator: Authenticator,
  cookie: SessionCookie,
  chooseBudget: BudgetChooser,
  shutdownSignal: AbortSignal,
): Promise<void> {
  const authResults = new WeakMap<FastifyRequest, AuthenticatedCall | Error>();
  const methods = new Map(
    SERVICES.flatMap(({ methods }) => methods.map((m) => [`/${m.parent.typeName}/${m.name}`, m])),
  );

  // Connect reads a whole message before its interceptors run, so callers are checked here, before it does.
  app.addHook("preHandler", async (request, reply) => {
    reply.header("x-accel-buffering", "no").header("cache-control", "no-store");
    const method = methods.get(request.routeOptions.url ?? "");
    try {
      if (!method) throw refusal("not_found", "there is no such method");
      const auth = await authenticator.authenticateCall(
        method,
        request.headers.authorization,
        request.ip,
        cookie.readForCall(request),
      );
      cookie.requireExpectedToken(request, auth.caller);
      authResults.set(request, auth);
      const maxBytes = getMaxRequestBytes(method);
      if (Number(request.headers["content-length"]) > maxBytes) {
        throw refusal("invalid", `the request is larger than the limit of ${formatSize(maxBytes)}; split it`);
      }
    } catch (error) {
      const failure = toConnectError(error, context.log);
      authResults.set(request, failure);
      if (method) context.metrics.countCall(method, failure.code);
      // Connect reports an error from reading the body in whichever protocol the caller speaks, so the body is made to
      // fail.
      request.body = createFailingBody(failure);
      delete request.raw.headers["content-length"];
    }
  });

  await app.register(fastifyConnectPlugin, {
    routes: (router) => addServices(router, context, chooseBudget),
    contextValues: (request) =>
      createContextValues().set(AUTH_RESULT, authResults.get(request) ?? AUTH_RESULT.defaultValue),
    interceptors: [swapMessages, countCalls(context.metrics), createCallInterceptor(context.log)],
    // Connect itself decodes only the message of a GET, which may be compressed.
    readMaxBytes: STEP_BYTES,
    // A misspelt field must not be ignored.
    jsonOptions: { ...JSON_OPTIONS, ignoreUnknownFields: false },
    shutdownSignal: createFanOutSignal(shutdownSignal),
  });
}

function stripPrefix(url: string, prefix: string): string {
  const rest = url.slice(prefix.length);
  if (!prefix || !url.startsWith(prefix) || !/^([/?]|$)/.test(rest)) return url;
  return rest.startsWith("/") ? rest : `/${rest}`;
}

function createFailingBody(error: Error): AsyncIterable<Uint8Array> {
  return { [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(error) }) };
}
