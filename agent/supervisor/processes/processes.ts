import { execFileSync } from "node:child_process";
import { closeSync, existsSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";
import { readKernelFile } from "../../system/cgroup-trees.js";

export interface ProcessInfo {
  pid: number;
  parent: number;
  group: number;
  session: number;
  /** In clock ticks since boot. */
  startTime: number;
  /** Its processor time, with that of the children that it has waited for. */
  cpuTicks: number;
  /** It was forked, and has not started a program of its own. */
  isCopy: boolean;
  /** The process is a zombie, or is exiting. */
  dead: boolean;
  kernel: boolean;
  /** The pid is that of a further thread of some process. /proc answers for those, though it does not list them. */
  thread: boolean;
}

export const HAS_PROC = process.platform === "linux";

const PF_EXITING = 0x4;
const PF_FORKNOEXEC = 0x40;
const PF_KTHREAD = 0x200000;
const statBuffer = Buffer.allocUnsafe(2048);

export function listPids(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

export function inspectProcess(pid: number): ProcessInfo | undefined {
  let text: string;
  try {
    const file = openSync(`/proc/${pid}/stat`, "r");
    try {
      text = statBuffer.toString("latin1", 0, readSync(file, statBuffer));
    } finally {
      closeSync(file);
    }
  } catch {
    return undefined;
  }
  // The name comes first, and may hold spaces and brackets. proc(5) numbers the fields after it from 3.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ", 36);
  const field = (number: number) => Number(fields[number - 3]);
  // A process whose first thread has exited looks like a zombie while its other threads run.
  const dead = (fields[0] === "Z" || (field(9) & PF_EXITING) !== 0) && field(20) <= 1;
  const kernel = (field(9) & PF_KTHREAD) !== 0;
  const thread = field(38) === -1;
  const cpuTicks = field(14) + field(15) + field(16) + field(17);
  const isCopy = (field(9) & PF_FORKNOEXEC) !== 0;
  const [parent, group, session] = [field(4), field(5), field(6)];
  return { pid, parent, group, session, startTime: field(22), cpuTicks, isCopy, dead, kernel, thread };
}

/** Returns the oldest child of the oldest child, and so on, `depth` generations down. */
export function findDescendant(pid: number, depth: number): ProcessInfo | undefined {
  let all: ProcessInfo[];
  try {
    all = listPids().flatMap((each) => inspectProcess(each) ?? []);
  } catch {
    return undefined;
  }
  all.sort((a, b) => a.startTime - b.startTime || a.pid - b.pid);
  let found = all.find((info) => info.pid === pid);
  for (let generation = 0; generation < depth; generation++) found = all.find(({ parent }) => parent === found?.pid);
  return found;
}

/** Returns the environment that a process started with. Undefined if it is another user's, or gone. */
export function readProcessEnvironment(pid: number): string[] | undefined {
  try {
    return readFileSync(`/proc/${pid}/environ`, "latin1").split("\0").filter(Boolean);
  } catch {
    return undefined;
  }
}

/** Returns the bytes that a process has in memory, and the most that it has had. Both are 0 if it has gone. */
export function readMemory(pid: number): { resident: number; peak: number } {
  const status = readKernelFile("/proc", `${pid}/status`);
  const toBytes = (pattern: RegExp) => 1024 * Number(pattern.exec(status)?.[1] ?? 0);
  return { resident: toBytes(/^VmRSS:\s*(\d+)/m), peak: toBytes(/^VmHWM:\s*(\d+)/m) };
}

export function readStartTime(pid: number): string | undefined {
  // The process has often gone, and a failure to open its file costs several times this check.
  if (HAS_PROC) return existsSync(`/proc/${pid}`) ? inspectProcess(pid)?.startTime.toString() : undefined;
  try {
    // execa is not used, because every supervisor loads this file, and one on Linux would carry that library in memory
    // for nothing. Callers need the answer at once, so it cannot be imported on demand either.
    return execFileSync("/bin/ps", ["-o", "lstart=", "-p", String(pid)], {
      encoding: "utf8",
      env: { TZ: "UTC" },
    }).trim();
  } catch {
    return undefined;
  }
}

/** A negative pid names a process group. Returns false if nothing got the signal. */
export function sendSignal(pid: number, name: string | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}
