import { createClient } from "@connectrpc/connect";
import { pino } from "pino";
import { openConnection } from "../../client/connection/transport.js";
import { connect, refusalOf } from "../../client/index.js";
import { newId } from "../../model/ids.js";
import { type RoleName, toRole } from "../../model/roles.js";
import { BUILT_IN_FEATURES } from "../../model/spec/features.js";
import { toJobStateName } from "../../model/states.js";
import { newToken } from "../../model/tokens.js";
import { AgentService, OrderKind, type RegisterRequest } from "../../proto/gen/muster/v1/agent_service_pb.js";
import { sweepOnce } from "../../server/core/dispatch/sweep.js";
import { scheduleOnce } from "../../server/core/scheduler/pass.js";
import { releaseDelayedJobs } from "../../server/core/state/job-store.js";
import { adoptAdminToken } from "../../server/features/admin/server-tokens.js";
import { createContext } from "../../server/main/context.js";
import { openDatabase } from "../../server/platform/db/open.js";
import { sql } from "../../server/platform/db/sql.js";
import type { Settings } from "../../server/platform/settings.js";
import { type AppOptions, serveApp } from "../../server/transport/http/app.js";
import { Listener } from "../../server/transport/http/listener.js";
import { newDatabase, newLab } from "./fixtures.js";
import { ADMIN_TOKEN } from "./server.js";

export const HEARTBEAT_MS = 10_000;
export const TIMEOUT_MS = 300_000;

type Claim = Pick<RegisterRequest, "name"> &
  Partial<Pick<RegisterRequest, "concurrency" | "labels" | "resources" | "features" | "pauseAfterFailures">>;
export type Rig = Awaited<ReturnType<typeof newRig>>;

/** The server's API in this process, on real PostgreSQL, with no loop running: a test makes each pass itself. */
export async function newRig(
  settings: Partial<Settings> = {},
  app: Partial<AppOptions> = {},
  { allocatesAtSubmission = false } = {},
) {
  const lab = newLab();
  const log = pino({ level: "silent" });
  const databaseUrl = await newDatabase(lab, "migrated");
  const { db, close } = await openDatabase({ url: databaseUrl }, log);
  const defaults = {
    heartbeatMs: HEARTBEAT_MS,
    agentTimeoutMs: TIMEOUT_MS,
    retentionMs: 86_400_000,
    maxLogBytes: 1 << 20,
    mirrorsDir: lab.path("mirrors"),
    secretKey: "a-secret-key-for-tests-0123456789abc",
  };
  const context = { ...createContext({ db, log, settings: { ...defaults, ...settings } }), allocatesAtSubmission };
  await adoptAdminToken(db, ADMIN_TOKEN);
  const shutdown = new AbortController();
  const options = {
    certificate: undefined,
    basePath: "",
    explainNotReady: () => undefined,
    shutdownSignal: shutdown.signal,
  };
  const listener = new Listener(app.certificate);
  await serveApp(listener, context, { ...options, ...app });
  const url = `http://127.0.0.1:${await listener.listen({ host: "127.0.0.1", port: 0 })}`;
  lab.onClose(async () => {
    shutdown.abort();
    await listener.close(0);
    await context.notifier.stop();
    await close();
  });

  const clientFor = (token: string) => {
    const client = connect({ url, token, retryForMs: 0 });
    lab.onClose(client.close);
    return client;
  };
  const admin = clientFor(ADMIN_TOKEN);
  const rig = {
    ...{ lab, context, db, databaseUrl, url, admin, clientFor },
    transportFor(token: string) {
      const connection = openConnection({ url, token });
      lab.onClose(connection.close);
      return connection.transport;
    },
    schedule: async () => {
      while (await scheduleOnce(context));
    },
    /** Sweeps as if that much more time had passed, with a server listening since `listeningForMs` before then. */
    sweep(afterMs: number, listeningForMs = 2 * afterMs) {
      const until = Date.now() + afterMs;
      return sweepOnce(context, { until: new Date(until), gaps: [[0, until - listeningForMs]] });
    },
    /** Lets that much of every retry's wait pass. */
    async passRetryTime(ms: number) {
      await db.rows(
        sql`update jobs set not_before = not_before - ${ms} * interval '1 ms' where not_before is not null`,
      );
      await releaseDelayedJobs(db);
    },
    /** Lets that much of every queue timeout pass. */
    async passQueueTime(ms: number) {
      await db.rows(sql`update jobs set queue_deadline = queue_deadline - ${ms} * interval '1 ms'`);
      await rig.schedule();
    },
    endLeases: () => db.rows(sql`update agents set lease_until = now()`),
    backdateAllocations: (ms: number) =>
      db.rows(sql`update jobs set changed_at = changed_at - ${ms} * interval '1 ms'`),
    userToken: (role: RoleName, pools: string[] = []) =>
      admin.tokens.createToken({ scope: { case: "user", value: { role: toRole(role), pools } } }),
    user: async (role: RoleName, pools?: string[]) => clientFor((await rig.userToken(role, pools)).secret),
    submit: async (spec = {}, client = admin) =>
      (await client.submit({ kind: { case: "command", value: { argv: ["true"] } }, ...spec })).id,
    async job(id: string) {
      const { job } = await admin.jobs.getJob({ id });
      if (!job) throw new Error("no job in the reply");
      return { ...job, is: toJobStateName(job.state) };
    },
    poolToken: (pool = "default", oneAgent = false) =>
      admin.tokens.createToken({ scope: { case: "agentPool", value: { pool, oneAgent } } }),
    /** A registered agent that does only what the test tells it to. */
    async agent({ pool = "default", ...claim }: Partial<Claim> & { pool?: string } = {}) {
      const { token, secret } = await rig.poolToken(pool);
      const agent = new PuppetAgent(rig, secret, token?.id as string, { name: lab.name("agent"), ...claim });
      await agent.register();
      return agent;
    },
  };
  return rig;
}

/** Speaks the agent protocol, one call at a time. */
export class PuppetAgent {
  readonly id = newId("agent");
  readonly secret = newToken("agent");
  readonly rpc;
  session = 0;
  counter = 0;
  #sequence = 0n;

  constructor(
    private readonly rig: {
      transportFor(token: string): Parameters<typeof createClient>[1];
      schedule(): Promise<void>;
    },
    readonly poolToken: string,
    readonly tokenId: string,
    readonly claim: Claim,
  ) {
    this.rpc = createClient(AgentService, rig.transportFor(this.secret));
  }

  async register(overrides = {}, poolToken = this.poolToken) {
    const request = {
      agentId: this.id,
      agentSecret: this.secret,
      place: "here",
      concurrency: 2,
      features: [...BUILT_IN_FEATURES, "isolation", "host-access"],
      ...this.claim,
    };
    const headers = { authorization: `Bearer ${poolToken}` };
    const { verdict } = await this.rpc.register({ ...request, counter: ++this.counter, ...overrides }, { headers });
    if (verdict.case === "accepted") this.session = verdict.value.session;
    return verdict;
  }

  heartbeat(overrides = {}) {
    return this.rpc.heartbeat({ session: this.session, sequence: ++this.#sequence, ...overrides });
  }

  /** Runs a scheduling pass, and returns what is allocated to this agent. */
  async allocations() {
    await this.rig.schedule();
    const { orders } = await this.heartbeat();
    return orders.flatMap(({ kind, allocation }) => (kind === OrderKind.ALLOCATED && allocation ? [allocation] : []));
  }

  async start(allocation) {
    return (await this.rpc.startJobs({ session: this.session, allocations: [allocation] })).starts[0].answer;
  }

  /** Starts the first job that is allocated to it, and returns the allocation with its grant. */
  async take() {
    const [allocation] = await this.allocations();
    if (!allocation) throw new Error("nothing was allocated");
    const answer = await this.start(allocation);
    if (answer.case !== "grant") throw new Error(`refused: ${answer.value}`);
    return { allocation, grant: answer.value };
  }

  /** Starts all that is allocated to it, and returns the allocations. */
  async takeAll() {
    const allocations = await this.allocations();
    await this.rpc.startJobs({ session: this.session, allocations });
    return allocations;
  }

  async append(allocation, position: number, records) {
    return (await this.rpc.appendLogs({ uploads: [{ allocation, position: BigInt(position), records }] })).receipts[0];
  }

  async finish(...report: Parameters<typeof finishOf>) {
    return (await this.rpc.finishJobs({ finishes: [finishOf(...report)] })).receipts[0];
  }
}

/** A number is an exit code. */
export function finishOf(allocation, outcome: number | object, { position = 0, records = [], logEnd = 0 } = {}) {
  return {
    upload: { allocation, position: BigInt(position), records },
    logEnd: BigInt(logEnd),
    outcome: typeof outcome === "number" ? { result: { case: "exit" as const, value: { code: outcome } } } : outcome,
  };
}

/** Why the server refuses the call, or "accepted". */
export async function verdictOn(call: Promise<unknown>) {
  try {
    await call;
    return "accepted";
  } catch (error) {
    return refusalOf(error) ?? `failed: ${error}`;
  }
}
