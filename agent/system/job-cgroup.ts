// The cgroup of one attempt. It is a list of folders, since version 1 has a tree for each controller.
import { readFileSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { getErrorCode } from "../../model/errors.js";
import { pause } from "../../model/waiting.js";
import { ignoreErrors } from "./files.js";

const MAX_REMOVAL_TRIES = 100;
const REMOVAL_RETRY_MS = 10;

/** Returns 0 where the kernel does not tell, as with version 2 before Linux 5.19. */
export function readCgroupPeak(folders: string[]): number {
  return Number(readFirst(folders, ["memory.peak", "memory.max_usage_in_bytes"]));
}

export function countOutOfMemoryKills(folders: string[]): number {
  return Number(/^oom_kill (\d+)/m.exec(readFirst(folders, ["memory.events", "memory.oom_control"]))?.[1] ?? 0);
}

/** Kills whatever is still in the cgroup, and removes it. A process that cannot be killed makes it stay. */
export async function removeCgroup(folders: string[]): Promise<void> {
  for (const folder of folders) {
    for (let tries = 0; tries < MAX_REMOVAL_TRIES; tries++) {
      const isBusy = tryToRemove(folder) === "EBUSY";
      if (!isBusy) break;
      // A process of another pid namespace is listed as 0, which would stand for this one's own group.
      const pids = readFirst([folder], ["cgroup.procs"]).split("\n").map(Number).filter(Boolean);
      for (const pid of pids) ignoreErrors(() => process.kill(pid, "SIGKILL"));
      await pause(REMOVAL_RETRY_MS);
    }
  }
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

function readFirst(folders: string[], names: string[]): string {
  const paths = folders.flatMap((folder) => names.map((name) => join(folder, name)));
  return paths.map((path) => ignoreErrors(() => readFileSync(path, "latin1"))).find(Boolean) ?? "";
}
