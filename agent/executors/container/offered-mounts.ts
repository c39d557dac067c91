import type { Mount } from "../../../model/mounts.js";
import { isWithin } from "../../../model/paths.js";
import { findRealPath, listRealPaths } from "../../system/files.js";
import type { JobPolicy } from "../common/executor.js";

/** The mounts that the agent's owner offers. They are checked at the start and for each job, since the disk changes. */
export class OfferedMounts {
  /** Throws if a mount cannot be offered. */
  constructor(
    private readonly mounts: Map<string, Mount>,
    private readonly policy: JobPolicy,
  ) {
    this.buildFlags(this.names);
  }

  get names(): string[] {
    return [...this.mounts.keys()];
  }

  /** A mount keeps its path, and is not relabelled for SELinux, since its files are not the job's. */
  buildFlags(names: string[]): string[] {
    if (names.length === 0) return [];
    const hidden = listRealPaths(this.policy.listPrivatePaths());
    return [...new Set(names)].map((name) => {
      const { path, isReadOnly } = this.mounts.get(name) ?? {};
      if (!path) throw new Error(`the agent no longer has --mount ${name}`);
      // Docker would make a missing folder, and the job would take it for an empty one.
      const real = findRealPath(path);
      if (!real) throw new Error(`--mount ${name} names ${path}, which does not exist`);
      const overlap = hidden.find((each) => isWithin(each, real) || isWithin(real, each));
      if (overlap) throw new Error(`--mount ${name} would show ${overlap}, which is private; offer another folder`);
      return `--volume=${path}:${path}:${isReadOnly ? "ro" : "rw"}`;
    });
  }
}
