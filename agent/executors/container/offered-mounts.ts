import type { Mount } from "../../../model/mounts.js";
import { isWithin } from "../../../model/paths.js";
import { findRealPath, listRealPaths } from "../../system/files.js";
import type { JobPolicy } from "../common/executor.js";

/** The mounts that the agent's owner offers. They are checked at the start and for each job, since the disk changes. */
export class OfferedMounts {
  /** Where each mount led at the start. A job that could put a link in its place must not get another folder by it. */
  readonly #realPaths = new Map<string, string | undefined>();

  /** Throws if a mount cannot be offered. */
  constructor(
    private readonly mounts: Map<string, Mount>,
    private readonly policy: JobPolicy,
  ) {
    for (const [name, { path }] of mounts) this.#realPaths.set(name, findRealPath(path));
    this.buildFlags(this.names);
    for (const name of this.names) this.#refuseIfReplaceable(name);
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
      if (real !== this.#realPaths.get(name))
        throw new Error(`--mount ${name} now leads to ${real}; if that is meant, restart the agent`);
      const overlap = hidden.find((each) => isWithin(each, real) || isWithin(real, each));
      if (overlap) throw new Error(`--mount ${name} would show ${overlap}, which is private; offer another folder`);
      return `--volume=${real}:${path}:${isReadOnly ? "ro" : "rw"}`;
    });
  }

  /** A job could replace it with a link just after the check, or before the agent's next start. */
  #refuseIfReplaceable(name: string): void {
    const listPaths = (each: string) =>
      [this.mounts.get(each)?.path, this.#realPaths.get(each)].flatMap((path) => path ?? []);
    const holdsIt = (folder: string) => listPaths(name).some((path) => path !== folder && isWithin(path, folder));
    const outer = this.names.find((each) => !this.mounts.get(each)?.isReadOnly && listPaths(each).some(holdsIt));
    if (outer)
      throw new Error(`--mount ${name} is inside --mount ${outer}, where jobs could replace it; offer only one`);
  }
}
