import { pino } from "pino";
import { createContext } from "../../server/main/context.js";
import { openDatabase } from "../../server/platform/db/open.js";
import { createDatabase, type Postgres, query } from "../../test/support/postgres.js";
import { TestServer } from "../../test/support/server.js";
import type { BenchLab } from "./bench.js";
import { SLOTS } from "./probes.js";

/** Returns a context for making scheduling passes by hand, over one idle agent and the jobs that `submit` has stored. */
export async function prepareBacklog(lab: BenchLab, postgres: Postgres, submit: (server: TestServer) => Promise<void>) {
  const databaseUrl = await createDatabase(postgres.url);
  const server = await TestServer.create(lab, { databaseUrl });
  const agent = await server.agent({ concurrency: SLOTS, flags: ["--resource=disk=1"] });
  await server.client.fleet.pauseAgent({ id: agent.name });
  await submit(server);
  // With no server to sweep it, the agent stays online, and the passes here are the only ones.
  await server.proc.stop();
  await agent.proc.stop("SIGKILL");
  await query(databaseUrl, "update agents set paused = false");
  const log = pino({ level: "silent" });
  const { db } = await openDatabase({ url: databaseUrl }, log);
  const settings = {
    heartbeatMs: 10_000,
    agentTimeoutMs: 300_000,
    retentionMs: 86_400_000,
    maxLogBytes: 1,
    secretKey: "",
  };
  return createContext({ db, log, settings });
}
