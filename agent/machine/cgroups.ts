import { listCgroupTrees, readKernelFile } from "../system/cgroup-trees.js";

/** The cores and bytes that this process may use. A value is infinite if nothing limits it. */
export interface CgroupLimits {
  cpu: number;
  memory: number;
}

/** Reads both versions of cgroups, since a machine may mount both. `root` is where the file system starts. */
export function readCgroupLimits(root = "/"): CgroupLimits {
  const quotas = listGroupFolders(root, "cpu").map((folder) => {
    const [quota, period] = readKernelFile(folder, "cpu.max").split(" ");
    return (
      Number(quota || readKernelFile(folder, "cpu.cfs_quota_us")) /
      Number(period ?? readKernelFile(folder, "cpu.cfs_period_us"))
    );
  });
  const sizes = listGroupFolders(root, "memory").map((folder) =>
    Number(readKernelFile(folder, "memory.max") || readKernelFile(folder, "memory.limit_in_bytes")),
  );
  return { cpu: findTightest([...quotas, countAllowedCores(root)]), memory: findTightest(sizes) };
}

/** An absent limit is written as "max" or -1, or has no file, so only positive numbers count. */
function findTightest(limits: number[]): number {
  return Math.min(...limits.filter((limit) => limit > 0));
}

/** The kernel folds every cpuset above a process into its affinity. */
function countAllowedCores(root: string): number {
  const list = /^Cpus_allowed_list:\s*(\S+)/m.exec(readKernelFile(root, "proc/self/status"))?.[1];
  const ranges = list?.split(",").map((range) => range.split("-").map(Number)) ?? [];
  return ranges.reduce((count, [first = 0, last = first]) => count + last - first + 1, 0);
}

/** Lists the folders of this process's cgroup and of its visible ancestors, since all their limits apply. */
function listGroupFolders(root: string, controller: string): string[] {
  return listCgroupTrees(controller, "self", root).flatMap(({ folders }) => folders);
}
