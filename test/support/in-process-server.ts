import { mkdirSync } from "node:fs";
import { pino } from "pino";
import { startServer } from "../../server/main/server.js";
import { newDatabase, newLab } from "./fixtures.js";
import type { Lab } from "./lab.js";
import { ADMIN_TOKEN, type ServerOptions, TestServer } from "./server.js";

type Timing = Pick<ServerOptions, "heartbeatMs" | "agentTimeoutMs">;

/**
 * The whole server, with its loops, in the test's own process, where its code is loaded and compiled already. Agents and
 * the CLI are still real processes. A test that signals or restarts the server, or gives it flags, needs `newServer`.
 */
export async function newInProcessServer(timing: Timing = {}) {
  const lab = newLab();
  const databaseUrl = await newDatabase(lab, "migrated");
  const server = await InProcessServer.create(lab, { databaseUrl, ...timing });
  return { lab, databaseUrl, server };
}

class InProcessServer extends TestServer {
  static override async create(lab: Lab, options: ServerOptions) {
    const server = new InProcessServer(lab, await lab.port(), options);
    await server.start();
    return server;
  }

  override async start() {
    mkdirSync(this.dataDir, { mode: 0o700 });
    const { stop } = await startServer({
      listen: { host: "127.0.0.1", port: this.port },
      database: { url: this.options.databaseUrl as string },
      basePath: "",
      adminToken: { given: ADMIN_TOKEN },
      settings: {
        ...this.timing,
        retentionMs: 86_400_000,
        maxLogBytes: 256 << 20,
        secretKeyFolder: this.dataDir,
        mirrorsDir: `${this.dataDir}/mirrors`,
      },
      log: pino({ base: undefined }, { write: (line) => void this.lab.logLines.push(line) }),
    });
    this.lab.onClose(stop);
  }
}
