import { readFileSync } from "node:fs";
import { join, relative } from "node:path";

/** The cores and bytes that this process may use. A value is infinite if nothing limits it. */
export interface CgroupLimits {
  cpu: number;
  memory: number;
}

/** Reads both versions of cgroups, since a machine may mount both. `root` is where the file system starts. */
export function readCgroupLimits(root = "/"): CgroupLimits {
  const quotas = listGroupFolders(root, "cpu").map((folder) => {
    const [quota, period] = read(folder, "cpu.max").split(" ");
    return Number(quota || read(folder, "cpu.cfs_quota_us")) / Number(period ?? read(folder, "cpu.cfs_period_us"));
  });
  const sizes = listGroupFolders(root, "memory").map((folder) =>
    Number(read(folder, "memory.max") || read(folder, "memory.limit_in_bytes")),
  );
  return { cpu: findTightest([...quotas, countAllowedCores(root)]), memory: findTightest(sizes) };
}

/** An absent limit is written as "max" or -1, or has no file, so only positive numbers count. */
function findTightest(limits: number[]): number {
  return Math.min(...limits.filter((limit) => limit > 0));
}

/** The kernel folds every cpuset above a process into its affinity. */
function countAllowedCores(root: string): number {
  const list = /^Cpus_allowed_list:\s*(\S+)/m.exec(read(root, "proc/self/status"))?.[1];
  const ranges = list?.split(",").map((range) => range.split("-").map(Number)) ?? [];
  return ranges.reduce((count, [first = 0, last = first]) => count + last - first + 1, 0);
}

/** Finds this process's cgroup in the tree that has the controller. That is version 1's, if it is mounted there. */
export function findOwnCgroup(controller: string, root = "/"): { version: 1 | 2; folder: string } | undefined {
  const [tree] = listTrees(root, controller).sort((a, b) => a.version - b.version);
  const folder = tree?.folders.at(-1);
  return tree && folder ? { version: tree.version, folder } : undefined;
}

/** Lists the folders of this process's cgroup and of its visible ancestors, since all their limits apply. */
function listGroupFolders(root: string, controller: string): string[] {
  return listTrees(root, controller).flatMap(({ folders }) => folders);
}

/** Lists the mounted trees that may have the controller, each with the folders from its top down to this process's. */
function listTrees(root: string, controller: string): { version: 1 | 2; folders: string[] }[] {
  const groups = read(root, "proc/self/cgroup")
    .split("\n")
    .map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  const mounts = read(root, "proc/self/mountinfo").matchAll(/^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm);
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

function unescapeMountPath(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

function read(folder: string, name: string): string {
  try {
    return readFileSync(join(folder, name), "utf8").trim();
  } catch {
    return "";
  }
}
