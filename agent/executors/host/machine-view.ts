// The views that start from the whole machine and take things away. They are built for each job, since the disk changes.
import { resolve } from "node:path";
import { isWithin } from "../../../model/paths.js";
import { PLACEHOLDERS } from "../../supervisor/common/protocol.js";
import { findRealPath, findStats, listRealPaths } from "../../system/files.js";
import { findPathsToCover, type PrivatePaths } from "../../system/private-paths.js";
import { listPathFolders } from "../../system/programs.js";
import type { DiskAccess } from "../common/executor.js";
import { buildFreezeFlags, findFoldersToFreeze } from "./frozen-folders.js";
import {
  buildCoverFlags,
  buildJobFolderFlags,
  buildParentDirFlags,
  buildShortTempFlags,
  COVER_FILE_FLAGS,
  type MountLayout,
  RESOLV_CONF,
  SYSTEM_ACCOUNT_HOME,
} from "./mounts.js";
import { copySshIncludes } from "./ssh-config.js";

const TEMP_FOLDERS = ["/tmp", "/var/tmp"];
const SOCKET_FOLDERS = ["/run", "/var/run"];
// Kubernetes keeps cloud identities in the two secrets folders, and NixOS its programs in the last.
const NEEDED_IN_RUN = [RESOLV_CONF, "/run/secrets", "/var/run/secrets", "/run/current-system"];
// These may belong to the job's user, who could then lift its limits or kill other jobs. Runtimes read their limits there.
const CGROUPS = "/sys/fs/cgroup";

/** The machine as the agent's user sees it, without Muster's private paths. */
export function buildMachineLayout(privatePaths: PrivatePaths, access: DiskAccess): MountLayout {
  const hidden = findPathsToCover(privatePaths);
  return {
    mounts: [
      ...["--dev-bind", "/", "/", "--proc", "/proc"],
      ...["--ro-bind-try", CGROUPS, CGROUPS],
      ...buildSshConfigFlags(),
      ...hidden.flatMap(buildCoverFlags),
      ...buildUncoverFlags(access.readable, hidden),
      ...buildJobFolderFlags(access),
      ...buildReadOnlyCoverFlags(hidden, privatePaths.home),
    ],
  };
}

/** The same view, read-only and without devices. Sockets are covered too, since a read-only mount lets a job connect. */
export function buildReadOnlyLayout(privatePaths: PrivatePaths, access: DiskAccess): MountLayout {
  const hidden = findPathsToCover(privatePaths);
  const emptied = [...listRealPaths(TEMP_FOLDERS), ...listRealPaths(SOCKET_FOLDERS)];
  const restored = listRealPaths([privatePaths.home, ...listPathFolders(), ...NEEDED_IN_RUN]).filter(
    (path) => isWithinAny(path, emptied) && !emptied.includes(path) && !isWithinAny(path, hidden),
  );
  const covered = hidden.filter((path) => !isWithinAny(path, emptied) || isWithinAny(path, restored));
  const frozen = findFoldersToFreeze(covered);
  return {
    mounts: [
      ...["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"],
      ...["/dev/shm", ...emptied].flatMap((path) => ["--perms", "1777", "--tmpfs", path]),
      ...restored.flatMap((path) => [...buildParentDirFlags(path), "--ro-bind", path, path]),
      ...frozen.flatMap((folder) => buildFreezeFlags(folder, covered)),
      ...buildSshConfigFlags(),
      PLACEHOLDERS.sockets,
      ...covered.flatMap(buildCoverFlags),
      ...buildUncoverFlags(access.readable, [...emptied, ...hidden]),
      ...buildJobFolderFlags(access),
      ...buildShortTempFlags(access),
      ...buildReadOnlyCoverFlags([...covered, ...frozen], "/"),
    ],
    sockets: { shown: ["/", ...restored], absent: ["/dev", ...emptied, ...hidden], coverFlags: COVER_FILE_FLAGS },
  };
}

function buildSshConfigFlags(): string[] {
  return process.getuid?.() === 0 ? [] : copySshIncludes("/etc/ssh/ssh_config", resolve("ssh-config"));
}

/**
 * Makes the covers of folders read-only, or a write to one would be lost without an error. A cover that holds the job's
 * home stays writable and gets an empty home, because programs count on being able to write there.
 */
function buildReadOnlyCoverFlags(covers: string[], home: string): string[] {
  const realHome = findRealPath(home) ?? home;
  return covers.flatMap((path) => {
    if (!findStats(path)?.isDirectory()) return [];
    const holdsHome = isWithin(realHome, path) && !SYSTEM_ACCOUNT_HOME.test(realHome);
    return holdsHome ? ["--dir", realHome] : ["--remount-ro", path];
  });
}

/** Shows again, read-only, those of the paths that lie under a cover. */
function buildUncoverFlags(paths: string[], covers: string[]): string[] {
  const needed = [...new Set([...paths, ...listRealPaths(paths)])].filter((path) => isWithinAny(path, covers));
  return needed.flatMap((path) => [...buildParentDirFlags(path), "--ro-bind-try", path, path]);
}

function isWithinAny(path: string, folders: string[]): boolean {
  return folders.some((folder) => isWithin(path, folder));
}
