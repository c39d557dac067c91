// Makes, reads and removes the cgroup of one attempt. A cgroup is a list of folders, since version 1 has a tree for each
// controller. Where one folder is inside another, it comes first.
import { existsSync, mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { getErrorCode } from "../../model/errors.js";
import type { ResourceUsage } from "../../model/usage.js";
import { pause } from "../../model/waiting.js";
import { readKernelFile } from "./cgroup-trees.js";
import { ignoreErrors } from "./files.js";

export interface JobCgroup {
  folders: string[];
  /** What to write, in order. An optional file is one that some kernels lack. */
  limits: { file: string; value: string; isOptional?: boolean }[];
}

const MAX_REMOVAL_TRIES = 500;
const REMOVAL_RETRY_MS = 10;

/** Makes the cgroup if it is missing, and sets its limits. It is safe to repeat. */
export function applyCgroup({ folders, limits }: JobCgroup): void {
  for (const folder of folders) mkdirSync(folder, { recursive: true });
  for (const { file, value, isOptional } of limits) if (!isOptional || existsSync(file)) writeFileSync(file, value);
}

/** A figure is 0 where the kernel does not give it, as for the peak in version 2 before Linux 5.19. */
export function readCgroupUsage(folders: string[]): ResourceUsage {
  const nanoseconds = Number(readFirst(folders, ["cpuacct.usage"]));
  const microseconds = nanoseconds / 1000 || readCounter(folders, ["cpu.stat"], "usage_usec");
  return {
    cpuSeconds: microseconds / 1e6,
    peakMemoryBytes: Number(readFirst(folders, ["memory.peak", "memory.max_usage_in_bytes"])),
  };
}

export function countOutOfMemoryKills(folders: string[]): number {
  return readCounter(folders, ["memory.events", "memory.oom_control"], "oom_kill");
}

/** Kills whatever is still in the cgroup, and removes it. A process that cannot be killed makes it stay. */
export async function removeCgroup(folders: string[]): Promise<void> {
  for (const folder of folders) {
    for (let tries = 0; tries < MAX_REMOVAL_TRIES; tries++) {
      const isBusy = tryToRemove(folder) === "EBUSY";
      if (!isBusy) break;
      killAll(folder);
      await pause(REMOVAL_RETRY_MS);
    }
  }
}

/** Returns the first of those files that one of the folders has, or "". */
export function readFirst(folders: string[], names: string[]): string {
  const files = folders.flatMap((folder) => names.map((name) => ({ folder, name })));
  const found = files.find(({ folder, name }) => existsSync(`${folder}/${name}`));
  return found ? readKernelFile(found.folder, found.name) : "";
}

function killAll(folder: string): void {
  const switchFile = `${folder}/cgroup.kill`;
  if (existsSync(switchFile)) {
    ignoreErrors(() => writeFileSync(switchFile, "1"));
    return;
  }
  // A process of another pid namespace is listed as 0, which would stand for this one's own group.
  const pids = readKernelFile(folder, "cgroup.procs").split("\n").map(Number).filter(Boolean);
  for (const pid of pids) ignoreErrors(() => process.kill(pid, "SIGKILL"));
}

/** Returns the code of the error, if there is one. */
function tryToRemove(folder: string): string | undefined {
  try {
    rmdirSync(folder);
    return undefined;
  } catch (error) {
    return getErrorCode(error);
  }
}

function readCounter(folders: string[], names: string[], key: string): number {
  return Number(new RegExp(`^${key} (\\d+)`, "m").exec(readFirst(folders, names))?.[1] ?? 0);
}
