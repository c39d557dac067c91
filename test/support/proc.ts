import { type ChildProcess, execFileSync, type SpawnOptions, spawn } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { until } from "./until.js";

export interface ProcOptions extends SpawnOptions {
  input?: string | Buffer;
}

export interface Finished {
  code: number | null;
  signal: string | null;
  stdout: string;
  stderr: string;
}

/** A child process, with all that it has written. */
export class Proc {
  readonly child: ChildProcess;
  /** Resolves when it has exited and its output has closed. */
  readonly finished: Promise<Finished>;
  /** Resolves when it has exited, whoever still holds its output. */
  readonly exited: Promise<void>;
  readonly #chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };

  constructor(
    readonly argv: string[],
    { input, ...options }: ProcOptions = {},
  ) {
    this.child = spawn(argv[0], argv.slice(1), {
      ...options,
      stdio: options.stdio ?? [input === undefined ? "ignore" : "pipe", "pipe", "pipe"],
    });
    this.child.stdin?.on("error", () => {}).end(input);
    for (const name of ["stdout", "stderr"] as const)
      this.child[name]?.on("data", (data) => this.#chunks[name].push(data));
    this.child.on("error", (error) => this.#chunks.stderr.push(Buffer.from(String(error))));
    this.exited = new Promise((resolve) => this.child.once("exit", () => resolve()).once("close", () => resolve()));
    this.finished = new Promise((resolve) => {
      this.child.once("close", (code, signal) => resolve({ code, signal, stdout: this.stdout, stderr: this.stderr }));
    });
  }

  get pid() {
    return this.child.pid as number;
  }

  get running() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  get stdout() {
    return this.bytes("stdout").toString();
  }

  get stderr() {
    return this.bytes("stderr").toString();
  }

  bytes(stream: "stdout" | "stderr") {
    return Buffer.concat(this.#chunks[stream]);
  }

  signal(name: NodeJS.Signals) {
    this.child.kill(name);
  }

  /** Signals it, and waits for its exit. */
  async stop(name: NodeJS.Signals = "SIGTERM") {
    this.signal(name);
    await this.exited;
    return this.child.exitCode;
  }

  /** Waits until its output matches, and fails at once if it ends without. */
  async says(pattern: RegExp, patienceMs?: number) {
    const match = () => pattern.exec(`${this.stdout}\n${this.stderr}`);
    let closed = false;
    void this.finished.then(() => {
      closed = true;
    });
    await until(`the process says ${pattern}`, () => closed || match(), patienceMs).catch(() => {});
    const found = match();
    if (!found) throw new Error(`${this.argv.join(" ")} did not say ${pattern}:\n${this.stdout}\n${this.stderr}`);
    return found;
  }
}

/** A zombie counts as dead. */
export function isAlive(pid: number) {
  try {
    const state =
      process.platform === "linux"
        ? readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").at(-1)
        : execFileSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" });
    return !/^\s*[ZX]/.test(state ?? "Z");
  } catch {
    return false;
  }
}

/**
 * The machine's number for a process that an isolated job knows by another. NaN, which is not alive, if there is none.
 * Without a job, the number is the machine's already.
 */
export function findHostPid(pid: number | string, jobId: string | undefined) {
  if (!jobId || process.platform !== "linux") return Number(pid);
  const all = readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) ? (describeProcess(name) ?? []) : []));
  const marked = all.filter(({ environment }) => environment.includes(`MUSTER_JOB_ID=${jobId}\0`));
  const own = readlinkSync("/proc/self/ns/pid");
  const namespace = (marked.find((each) => each.namespace !== own) ?? marked[0])?.namespace;
  return all.find((each) => each.namespace === namespace && each.innerPid === Number(pid))?.pid ?? Number.NaN;
}

function describeProcess(pid: string) {
  try {
    return {
      pid: Number(pid),
      innerPid: Number(/^NSpid:.*\s(\d+)$/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1]),
      namespace: readlinkSync(`/proc/${pid}/ns/pid`),
      environment: readFileSync(`/proc/${pid}/environ`, "latin1"),
    };
  } catch {
    return undefined;
  }
}

/** Signals a process that may be gone already. */
export function signalPid(pid: number, name: NodeJS.Signals) {
  try {
    process.kill(pid, name);
  } catch {}
}

/** Undefined if the process has gone, or the system has no /proc. */
export function parentOf(pid: number) {
  try {
    return Number(/^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  } catch {
    return undefined;
  }
}
