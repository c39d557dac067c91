import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { RECORDS } from "../../agent/supervisor/journal.js";
import { type Command, type Report, receive, SOCKET, send } from "../../agent/supervisor/protocol.js";
import { type Lab, ROOT } from "./lab.js";
import type { Proc } from "./proc.js";
import { until } from "./until.js";

/** The real supervisor, with the test in the agent's place until an agent starts in that folder. */
export class TestSupervisor {
  readonly reports: Report[] = [];

  private constructor(
    readonly proc: Proc,
    private readonly socket: Socket,
  ) {
    receive<Report>(socket, (report) => this.reports.push(report));
  }

  static async create(lab: Lab, dataDir: string, env: NodeJS.ProcessEnv = {}) {
    mkdirSync(join(dataDir, RECORDS), { recursive: true });
    const proc = lab.spawn([process.execPath, join(ROOT, "dist/agent/supervisor/main.js")], { cwd: dataDir, env });
    const socket = await until("the supervisor listens", async () => {
      const socket = connect(join(dataDir, SOCKET)).on("error", () => {});
      await once(socket, "connect");
      return socket;
    });
    lab.onClose(() => socket?.destroy());
    return new TestSupervisor(proc, socket as Socket);
  }

  send(command: Command) {
    send(this.socket, command);
  }

  /** Waits until it has let go of the attempt that many times. */
  released(key: string, times = 1) {
    const releases = () => this.reports.filter((report) => report.type === "released" && report.key === key);
    return until(`the supervisor releases ${key}`, () => releases().length >= times);
  }

  hangUp() {
    this.socket.end();
  }
}
