// Finds the cgroups that a process is in. A machine may mount both versions, and version 1 has a tree for each controller.
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { ignoreErrors } from "./files.js";

export interface CgroupPlace {
  version: 1 | 2;
  folder: string;
}

/** Finds a process's cgroup in the tree that has the controller. That is version 1's, if it is mounted there. */
export function findCgroup(controller: string, pid: number | "self", root = "/"): CgroupPlace | undefined {
  const [tree] = listCgroupTrees(controller, pid, root).sort((a, b) => a.version - b.version);
  const folder = tree?.folders.at(-1);
  return tree && folder ? { version: tree.version, folder } : undefined;
}

/** Lists the mounted trees that may have the controller, each with the folders from its top down to the process's. */
export function listCgroupTrees(controller: string, pid: number | "self", root: string) {
  const groups = readKernelFile(root, `proc/${pid}/cgroup`)
    .split("\n")
    .map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  const mountTable = readKernelFile(root, "proc/self/mountinfo");
  const mounts = mountTable.matchAll(/^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm);
  return [...mounts].flatMap(([, top = "", mountPoint = "", type, options = ""]) => {
    const name = type === "cgroup2" ? "" : controller;
    const group = groups.find(([, names]) => names?.split(",").includes(name))?.[2];
    if (group === undefined || (name && !options.split(",").includes(name))) return [];
    // A container often has only its own part of the tree mounted.
    const below = relative(unescapeMountPath(top), group).split("/").filter(Boolean);
    const steps = below[0] === ".." ? [] : below;
    const folderAt = (depth: number) => join(root, unescapeMountPath(mountPoint), ...steps.slice(0, depth));
    const folders = Array.from({ length: steps.length + 1 }, (_, depth) => folderAt(depth));
    return { version: name ? (1 as const) : (2 as const), folders };
  });
}

/** Returns "" for a file that this kernel or this cgroup does not have. */
export function readKernelFile(folder: string, name: string): string {
  return ignoreErrors(() => readFileSync(join(folder, name), "utf8").trim()) ?? "";
}

function unescapeMountPath(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}
