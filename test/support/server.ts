import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { connect, type JobInit, LogStream, type Muster } from "../../client/index.js";
import { type JobStateName, toJobStateName } from "../../model/states.js";
import { TestAgent, type TestAgentOptions } from "./agent.js";
import { type Lab, MUSTER } from "./lab.js";
import type { Proc, ProcOptions } from "./proc.js";
import { until } from "./until.js";

export const ADMIN_TOKEN = "an-admin-token-for-tests-0123456789";

export interface ServerOptions {
  /** Without one, it runs the embedded PostgreSQL. */
  databaseUrl?: string;
  /** The server's loops run twice in each, which costs a waiting test more than anything else does. */
  heartbeatMs?: number;
  /** Long by default, so that only the tests that are about it can run into it. */
  agentTimeoutMs?: number;
  flags?: string[];
  dataDir?: string;
  /** For a test that must know the address before the server starts. */
  port?: number;
  /** A program to run it under. */
  wrapper?: string[];
  env?: ProcOptions["env"];
}

export type Extras = Omit<JobInit, "kind" | "timeout" | "grace" | "$typeName"> & {
  timeoutMs?: number;
  graceMs?: number;
};

/** The real `muster server`, in a process of its own, with an admin's client. */
export class TestServer {
  proc!: Proc;
  readonly url: string;
  readonly dataDir: string;
  readonly client: Muster;

  protected constructor(
    readonly lab: Lab,
    readonly port: number,
    readonly options: ServerOptions,
  ) {
    this.url = `http://127.0.0.1:${port}`;
    this.dataDir = options.dataDir ?? lab.path(lab.name("server"));
    this.client = connect({ url: this.url, token: ADMIN_TOKEN, retryForMs: 30_000 });
    lab.onClose(() => this.client.close());
  }

  static async create(lab: Lab, options: ServerOptions = {}) {
    const server = new TestServer(lab, options.port ?? (await lab.port()), options);
    await server.start();
    return server;
  }

  protected get timing() {
    // A short timeout needs quick heartbeats to fit in it.
    const { heartbeatMs = this.options.agentTimeoutMs ? 500 : 1000, agentTimeoutMs = 120_000 } = this.options;
    return { heartbeatMs, agentTimeoutMs };
  }

  /** Starts it again, on the same port and data. */
  async start() {
    const { databaseUrl, flags = [], env } = this.options;
    const { heartbeatMs, agentTimeoutMs } = this.timing;
    const args = [
      ...["server", `--listen=127.0.0.1:${this.port}`, `--data-dir=${this.dataDir}`, `--admin-token=${ADMIN_TOKEN}`],
      ...[`--heartbeat-interval=${heartbeatMs}ms`, `--agent-timeout=${agentTimeoutMs}ms`],
      ...(databaseUrl ? [`--database-url=${databaseUrl}`] : []),
      ...flags,
    ];
    this.proc = this.lab.spawn([...(this.options.wrapper ?? []), ...MUSTER, ...args], { env });
    await this.proc.says(/listening on/);
  }

  /** Runs the CLI as the admin. */
  cli(args: string[], { env, ...options }: ProcOptions = {}) {
    return this.lab.muster(args, { env: { MUSTER_URL: this.url, MUSTER_TOKEN: ADMIN_TOKEN, ...env }, ...options });
  }

  async poolToken(pool = "default") {
    const { token, secret } = await this.client.tokens.createToken({ scope: { case: "agentPool", value: { pool } } });
    return { id: token?.id as string, secret };
  }

  /** Starts an agent, and waits until it has registered. */
  async agent(options: Partial<TestAgentOptions> & { pool?: string } = {}) {
    const token = options.token ?? (await this.poolToken(options.pool)).secret;
    const agent = new TestAgent(this.lab, this.client, { url: this.url, ...options, token });
    await agent.start();
    return agent;
  }

  /** Submits a shell script, in which $LAB is the lab's folder, and returns the job's ID. */
  async submit(script: string, extras: Extras = {}) {
    return (await this.client.submit(shellJob(this.lab, script, extras))).id;
  }

  async job(id: string) {
    const { job } = await this.client.jobs.getJob({ id });
    if (!job) throw new Error("no job in the reply");
    return { ...job, is: toJobStateName(job.state) };
  }

  /** Waits until the job is in that state. */
  reaches(id: string, state: JobStateName) {
    return until(`job ${id} is ${state}`, async () => {
      const job = await this.job(id);
      return job.is === state ? job : undefined;
    });
  }

  /** Waits until the job has ended, in whichever state. */
  async ended(id: string) {
    await this.client.wait(id, { signal: AbortSignal.timeout(60_000) });
    return this.job(id);
  }

  /** Waits until the job has ended, and returns it with its log. */
  async finished(id: string) {
    return { ...(await this.ended(id)), ...(await this.output(id)) };
  }

  /** The stored log of an attempt, by default the latest. */
  async output(id: string, attempt?: number) {
    const chunks = { [LogStream.STDOUT]: [] as Uint8Array[], [LogStream.STDERR]: [] as Uint8Array[] };
    let dropped = 0;
    for await (const { records } of this.client.logs(id, { attempt })) {
      for (const { stream, content } of records) {
        if (content.case === "data") chunks[stream].push(content.value);
        else dropped += Number(content.value);
      }
    }
    const bytes = { stdout: Buffer.concat(chunks[LogStream.STDOUT]), stderr: Buffer.concat(chunks[LogStream.STDERR]) };
    return { stdout: bytes.stdout.toString(), stderr: bytes.stderr.toString(), bytes, dropped };
  }

  /** Waits until the job's stored stdout matches. */
  printed(id: string, pattern: RegExp) {
    return until(`job ${id} prints ${pattern}`, async () => pattern.exec((await this.output(id)).stdout) ?? undefined);
  }
}

export function shellJob(lab: Lab, script: string, { timeoutMs, graceMs, env, ...rest }: Extras = {}): JobInit {
  return {
    kind: { case: "command", value: { argv: ["sh", "-c", script] } },
    env: { LAB: lab.dir, ...env },
    timeout: timeoutMs === undefined ? undefined : durationFromMs(timeoutMs),
    grace: graceMs === undefined ? undefined : durationFromMs(graceMs),
    ...rest,
  };
}

/** Shell that waits until the test has made that file in the lab. Each look starts a process, so it looks seldom. */
export function gate(name: string) {
  return `until [ -e "$LAB/${name}" ]; do sleep 0.15; done`;
}
