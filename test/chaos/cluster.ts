import { randomBytes } from "node:crypto";
import { pause } from "../../model/waiting.js";
import { TestAgent } from "../support/agent.js";
import type { Lab } from "../support/lab.js";
import { Postgres, query } from "../support/postgres.js";
import { TestServer } from "../support/server.js";
import { TcpProxy } from "../support/tcp-proxy.js";
import { ENGINES, Engines, enginePath } from "../support/terraform.js";
import { keepAgentsPrefetching } from "./claims.js";
import { type Store, startStore } from "./store.js";

export const SERVERS = ["server-a", "server-b"];
export const AGENTS = ["agent-a", "agent-b", "agent-c"];
export const AGENT_TIMEOUT_MS = 8000;
const HEARTBEAT_MS = 400;
const LEASE_MS = 0.8 * AGENT_TIMEOUT_MS;
export const TIMING = { toleratedMs: LEASE_MS - 4 * HEARTBEAT_MS, recoveryMs: 2 * HEARTBEAT_MS };
export const SLOTS = 16;
export const GPUS = 2;
/** Below the slots of all agents, so that it holds jobs back at times, and above those of two. */
export const MAX_PER_USER = 40;

/** Every connection runs through a proxy. Those of the agents and the client also spread it over both servers. */
export interface Cluster {
  lab: Lab;
  postgres: Postgres;
  store: Store;
  servers: Record<string, TestServer>;
  agents: Record<string, TestAgent>;
  /** An agent's link to the servers, or a server's to the database. */
  links: Record<string, TcpProxy>;
  clientLink: TcpProxy;
  /** Whether the agents have both terraform and tofu. */
  hasEngines: boolean;
}

export async function startCluster(lab: Lab, storeKind: "bucket" | "folder"): Promise<Cluster> {
  const postgres = await Postgres.create(lab);
  // Only processes die here, never the kernel, so syncing would add nothing but the pauses of a busy disk.
  await query(postgres.url, "alter system set fsync = off");
  await query(postgres.url, "select pg_reload_conf()");

  const links: Cluster["links"] = {};
  const store = await startStore(lab, storeKind);
  const env = { ...store.env, MUSTER_SECRET_KEY: randomBytes(32).toString("hex") };
  const servers = await startEach(SERVERS, async (name) => {
    links[name] = await TcpProxy.create(lab, postgres.port);
    const databaseUrl = postgres.url.replace(`:${postgres.port}/`, `:${links[name].port}/`);
    return TestServer.create(lab, { databaseUrl, heartbeatMs: HEARTBEAT_MS, agentTimeoutMs: AGENT_TIMEOUT_MS, env });
  });
  await keepAgentsPrefetching(postgres.url);
  const ports = Object.values(servers).map(({ port }) => port);
  const admin = servers[SERVERS[0]];
  await admin.client.pools.updatePool({ name: "default", maxPerUser: MAX_PER_USER });
  const { secret: token } = await admin.poolToken();
  const hasEngines = ENGINES.every(enginePath);
  const engines = hasEngines ? new Engines(lab, []) : undefined;
  const agents = await startEach(AGENTS, async (name) => {
    links[name] = await TcpProxy.create(lab, ...ports);
    const flags = [`--resource=gpu=${GPUS}`];
    const options = { name, token, url: links[name].url, concurrency: SLOTS, flags };
    const agent = new TestAgent(lab, admin.client, engines?.agent(options) ?? options);
    await agent.start();
    return agent;
  });
  return { lab, postgres, store, servers, agents, links, hasEngines, clientLink: await TcpProxy.create(lab, ...ports) };
}

/** Acts as a service manager, since a server exits if its database is away when it starts. */
export async function startAgain(server: TestServer, signal: AbortSignal) {
  while (!signal.aborted) {
    try {
      return await server.start();
    } catch (error) {
      if (server.proc.running) throw error;
      await pause(100, signal);
    }
  }
}

async function startEach<T>(names: string[], start: (name: string) => Promise<T>): Promise<Record<string, T>> {
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await start(name)])));
}
