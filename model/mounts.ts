import { quoted } from "./text.js";
import { MiB } from "./units.js";

/** A file or folder of an agent's machine that its owner offers to containers. */
export interface Mount {
  path: string;
  isReadOnly: boolean;
}

/** An agent names each of its mounts as a feature, with this in front, so a job goes only where its mounts are. */
export const MOUNT_FEATURE_PREFIX = "mount-";
/** An agent may register 100 features. */
export const MAX_OFFERED_MOUNTS = 50;
/** A smaller size is surely a number that lacks its unit. */
export const MIN_SHM_BYTES = MiB;

export function findMountNameProblem(name: string): string | undefined {
  if (/^[a-z0-9][a-z0-9-]{0,39}$/.test(name)) return undefined;
  const hint = name.includes("/") ? "; give the name under which the agent's --mount offers that path" : "";
  return `a mount's name has up to 40 letters, digits and dashes, unlike ${quoted(name)}${hint}`;
}

export function parseMountName(text: string): string {
  const name = text.trim().toLowerCase();
  const problem = findMountNameProblem(name);
  if (problem) throw new Error(problem);
  return name;
}

/** Reads what an agent offers. */
export function parseMountOffers(offers: string[], before = new Map<string, Mount>()): Map<string, Mount> {
  const mounts = new Map(before);
  for (const [name, mount] of offers.map(parseMountOffer)) {
    if (mounts.has(name)) throw new Error(`there is already a mount named ${name}`);
    if (mounts.size === MAX_OFFERED_MOUNTS) throw new Error(`an agent offers at most ${MAX_OFFERED_MOUNTS} mounts`);
    mounts.set(name, mount);
  }
  return mounts;
}

/** Reads NAME=PATH, with :ro or :rw after it. */
export function parseMountOffer(text: string): [name: string, mount: Mount] {
  const [, name = "", path, mode = ""] = /^([^=]*)=(\/[^:]*)(?::(ro|rw))?$/i.exec(text.trim()) ?? [];
  if (!path) throw new Error("expected NAME=PATH or NAME=PATH:ro, with an absolute path that has no colon");
  return [parseMountName(name), { path, isReadOnly: mode.toLowerCase() === "ro" }];
}
