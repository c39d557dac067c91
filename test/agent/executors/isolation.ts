import { chmodSync, mkdirSync } from "node:fs";
import type { TestContext } from "vitest";
import type { AgentOptions } from "../../support/agent.js";
import { needs, needsProgram } from "../../support/fixtures.js";
import type { TestServer } from "../../support/server.js";

export const JOB_USER = "nobody";

export const EXECUTORS = [
  { name: "process", sandbox: false, user: false },
  { name: "sandbox", sandbox: true, user: false },
  { name: "job user", sandbox: false, user: true },
  { name: "sandbox and job user", sandbox: true, user: true },
];
export type Isolation = (typeof EXECUTORS)[number];

export function needsIsolation(context: TestContext, { sandbox, user }: Pick<Isolation, "sandbox" | "user">) {
  if (sandbox) needsProgram(context, "bwrap");
  if (user) needs(context, process.platform === "linux" && process.getuid?.() === 0, "root on Linux");
}

export async function newPool({ lab, client }: TestServer) {
  const name = lab.name("pool");
  await client.pools.createPool({ name });
  return name;
}

/** An agent in a pool of its own, and a folder `open` in the lab that its jobs can read. */
export async function isolatedAgent(
  server: TestServer,
  { sandbox, user }: Isolation,
  options: Partial<AgentOptions> & { pool?: string } = {},
) {
  const { lab } = server;
  const pool = options.pool ?? (await newPool(server));
  mkdirSync(lab.path("open"), { recursive: true });
  chmodSync(lab.path("open"), 0o755);
  const flags = [
    ...(sandbox ? ["--sandbox", `--sandbox-read=${lab.path("open")}`] : []),
    ...(user ? [`--job-user=${JOB_USER}`] : []),
    ...(options.flags ?? []),
  ];
  return { pool, agent: await server.agent({ concurrency: 4, ...options, pool, flags }) };
}
