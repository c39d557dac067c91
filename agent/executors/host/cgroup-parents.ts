// Finds where the agent may make cgroups for its jobs.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { findCgroup, readKernelFile } from "../../system/cgroup-trees.js";
import { ignoreErrors } from "../../system/files.js";

/** With version 2, the two folders are the same. */
export interface CgroupParents {
  version: 1 | 2;
  memory: string;
  cpu: string;
}

/** The systemd units name it too. */
const AGENT_SUBGROUP = "agent";
const MAX_MOVE_ROUNDS = 20;

/** Returns undefined on a machine where the agent is not meant to make any. Throws if it is, and cannot. */
export function prepareCgroupParents(isDelegated: boolean, root = "/"): CgroupParents | undefined {
  const [memory, cpu] = ["memory", "cpu"].map((controller) => findCgroup(controller, "self", root));
  if (!memory || !cpu || memory.version !== cpu.version) return undefined;
  if (memory.version === 1) return { version: 1, memory: memory.folder, cpu: cpu.folder };
  if (!isDelegated) return undefined;
  const parent = basename(memory.folder) === AGENT_SUBGROUP ? dirname(memory.folder) : memory.folder;
  // The machine's root cgroup has neither file, so its processes are never moved.
  if (!["memory.max", "cpu.max"].every((name) => existsSync(join(parent, name))))
    throw new Error(`${parent} lacks the cpu or memory controller; give its unit Delegate=cpu memory`);
  moveProcessesDown(parent);
  writeFileSync(join(parent, "cgroup.subtree_control"), "+cpu +memory");
  return { version: 2, memory: parent, cpu: parent };
}

/**
 * Version 2 lets no process be in a cgroup whose children have limits. So the agent moves into a subgroup, together with
 * any supervisor and jobs that an earlier agent has left there, and limited jobs go beside that.
 */
function moveProcessesDown(parent: string): void {
  const subgroup = join(parent, AGENT_SUBGROUP);
  mkdirSync(subgroup, { recursive: true });
  // A process may have a child, or exit, between the listing and its move.
  for (let round = 0; round < MAX_MOVE_ROUNDS; round++) {
    const pids = readKernelFile(parent, "cgroup.procs").split("\n").filter(Boolean);
    if (pids.length === 0) return;
    for (const pid of pids) ignoreErrors(() => writeFileSync(join(subgroup, "cgroup.procs"), pid));
  }
}
