import { type ChildProcess, spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { fileURLToPath } from "node:url";
import type { Logger } from "pino";
import { codeOf, messageOf } from "../model/errors.js";
import { deferred, pause } from "../model/waiting.js";
import {
  type Command,
  type Launch,
  PROTOCOL_VERSION,
  type Report,
  receive,
  SOCKET,
  send,
} from "./supervisor/protocol.js";

const MAIN = fileURLToPath(new URL("supervisor/main.js", import.meta.url));
const MOST_STARTS = 3;

/** The agent's line to its supervisor, which it starts when there is none. */
export class SupervisorLink {
  onOutput: (key: string) => void = () => {};
  /** Why there is no supervisor, while one cannot be started. */
  trouble: string | undefined;
  readonly #held = new Map<string, ReturnType<typeof deferred<void>>>();
  #socket: Socket | undefined;
  #ready: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(private readonly log: Logger) {}

  async open(): Promise<void> {
    await this.#connect();
  }

  /** Resolves when there is a supervisor to launch with. */
  ready(): Promise<void> {
    return this.#ready;
  }

  holds(key: string): boolean {
    return this.#held.has(key);
  }

  /** Resolves when the supervisor does not hold the attempt: it has let go, has died, or never had it. */
  async released(key: string): Promise<void> {
    await this.#held.get(key)?.promise;
  }

  launch(launch: Launch): void {
    if (!this.#socket) return;
    this.#held.set(launch.key, deferred());
    this.send({ type: "launch", ...launch });
  }

  send(command: Command): void {
    send(this.#socket, command);
  }

  /** Leaves the supervisor to its jobs. Without any, it exits. */
  close(): void {
    this.#closed = true;
    this.#socket?.end();
  }

  async #connect(): Promise<void> {
    let child: ChildProcess | undefined;
    for (let starts = 0; ; await pause(10)) {
      const failure = await this.#dial();
      if (!failure) return;
      if (child && child.pid !== undefined && child.exitCode === null && child.signalCode === null) continue;
      const isAbsent = ["ENOENT", "ECONNREFUSED", "ENOTSOCK"].includes(codeOf(failure) ?? "");
      if (starts++ === MOST_STARTS) throw new Error(`cannot start the supervisor: ${messageOf(failure)}`);
      if (!isAbsent) continue;
      rmSync(SOCKET, { force: true });
      // Neither the agent's token nor its Node flags are any of the supervisor's business.
      const env = { PATH: process.env.PATH };
      child = spawn(process.execPath, ["--max-semi-space-size=1", MAIN, process.cwd()], {
        env,
        detached: true,
        stdio: "ignore",
      });
      child.on("error", () => {}).unref();
    }
  }

  /** Resolves with nothing once the supervisor has said hello, or with what went wrong. */
  #dial(): Promise<Error | undefined> {
    return new Promise((resolve, reject) => {
      const socket = connect(SOCKET).on("error", resolve);
      socket.on("close", () => {
        resolve(new Error("it hung up"));
        if (this.#socket === socket && !this.#closed) this.#ready = this.#recover();
      });
      receive<Report>(socket, (report) => {
        if (report.type === "output") this.onOutput(report.key);
        if (report.type === "released") this.#release(report.key);
        if (report.type !== "hello") return;
        if (report.version > PROTOCOL_VERSION) {
          socket.destroy();
          reject(new Error("a newer Muster has jobs running in this folder; upgrade, or wait until they end"));
          return;
        }
        this.#socket = socket;
        for (const key of report.running) if (!this.holds(key)) this.#held.set(key, deferred());
        resolve(undefined);
      });
    });
  }

  async #recover(): Promise<void> {
    this.log.error("the supervisor has died; killing what it left, and starting another");
    this.#socket = undefined;
    for (const key of this.#held.keys()) this.#release(key);
    for (;;) {
      try {
        await this.#connect();
        this.trouble = undefined;
        return;
      } catch (error) {
        this.trouble = messageOf(error);
        await pause(1000);
      }
    }
  }

  #release(key: string): void {
    this.#held.get(key)?.resolve();
    this.#held.delete(key);
  }
}
